"""The kernels are compiled by a child, so that the gateway does not keep the compiler's memory."""

import os
import subprocess
import sys

import pytest

KERNELS = "from edgead.explain.jit import kernel\ndouble = kernel('i8(i8)')(lambda x: 2 * x)"
START = """
from edgead.explain.jit import import_compiled
import_compiled("kernels")
from kernels import double
print(double(21), "cached" if double.stats.cache_hits else "compiled")
"""


@pytest.mark.parametrize("is_writable", [True, False])
def test_a_first_start_finds_its_kernels_cached_even_on_a_read_only_install(tmp_path, is_writable):
    (tmp_path / "__pycache__").write_text("a file, so that no folder can be made here")
    (tmp_path / "kernels.py").write_text(KERNELS)
    (tmp_path / "start.py").write_text(START)
    home = str(tmp_path / ("home" if is_writable else "__pycache__/home"))
    places = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), home)
    command = [sys.executable, tmp_path / "start.py"]
    said = subprocess.check_output(command, env=os.environ | places, text=True)
    assert said.split() == ["42", "cached"]
