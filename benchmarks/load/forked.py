"""`edgead run` in a fork of a process that has done the importing, so that a start costs little."""

import multiprocessing
import os
from pathlib import Path

import edgead.gateway.service  # noqa: F401
from edgead.cli import main
from edgead.explain import warm_up
from tests.support.gateways import GatewayProcess

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload([__name__, "benchmarks.load.rig", "tests.support.ordeal"])
warm_up()


class ForkedGateway(GatewayProcess):
    def spawn(self, log: Path) -> "_Fork":
        return _Fork([str(word) for word in self.arguments], log)


class _Fork:
    """As much of `subprocess.Popen` as a `GatewayProcess` uses."""

    def __init__(self, arguments: list[str], log: Path) -> None:
        log.write_text("")
        self._process = _FORKS.Process(target=_run, args=(arguments, log), daemon=True)
        self._process.start()

    def send_signal(self, number: int) -> None:
        if self._process.pid and self.poll() is None:
            os.kill(self._process.pid, number)

    def poll(self) -> int | None:
        return self._process.exitcode

    def wait(self, timeout: float) -> int | None:
        self._process.join(timeout)
        return self.poll()


def _run(arguments: list[str], log: Path) -> None:
    with log.open("a") as file:
        for stream in (1, 2):
            os.dup2(file.fileno(), stream)
    main(arguments)
