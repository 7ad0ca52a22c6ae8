"""numba's cache, which spares a gateway the compiler's time and memory."""

import os
import shlex
import subprocess
import sys

from tests.support.manual import ROOT

COUNT_COMPILATIONS = """
import sys
from numba.core import event
from edgead import load, warm_up
with event.install_recorder("numba:compile") as compilations:
    warm_up()
    load(sys.argv[1]).update({"flow": 1})
print(len(compilations.buffer))
"""


def test_the_service_fills_the_cache_so_that_its_gateway_compiles_nothing(stream_model, tmp_path):
    unit = (ROOT / "deploy/edgead.service").read_text()
    _, *arguments = shlex.split(unit.partition("ExecStartPre=")[2].partition("\n")[0])
    service = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, *arguments], env=service, check=True)
    assert list(tmp_path.rglob("*.nbi"))
    said = subprocess.check_output(
        [sys.executable, "-c", COUNT_COMPILATIONS, stream_model], env=service
    )
    assert int(said) == 0
