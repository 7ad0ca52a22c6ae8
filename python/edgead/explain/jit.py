"""The one place where numba is imported."""

import os
import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from importlib import import_module
from tempfile import TemporaryDirectory
from typing import Any, TypeVar, cast

import numba
from numba.core import config, event

F = TypeVar("F", bound=Callable[..., Any])


def kernel(signature: str) -> Callable[[F], F]:
    """Compile at import, for those types alone, and cache on disk where that is possible."""

    def compile_function(function: F) -> F:
        try:
            compiled = numba.njit(signature, cache=True, error_model="numpy")(function)
        except (RuntimeError, OSError):  # neither the install nor the home folder is writable
            compiled = numba.njit(signature, error_model="numpy")(function)
        return cast(F, compiled)

    return compile_function


def import_compiled(module: str) -> None:
    """Import a module of kernels, and leave any compiling to a child that fills the cache.

    A process never gets back the memory that the compiler takes.
    """
    interrupter = _Interrupter()
    with suppress(_UncachedError), event.install_listener("numba:compile", interrupter):
        import_module(module)
        return
    with ExitStack() as cleanup:
        with suppress(OSError):  # whatever the child does not cache is compiled here after all
            if not interrupter.has_cache:
                cleanup.callback(setattr, config, "CACHE_DIR", config.CACHE_DIR)
                config.CACHE_DIR = cleanup.enter_context(TemporaryDirectory(prefix="edgead-"))
            places = {"PYTHONPATH": os.pathsep.join(sys.path), "NUMBA_CACHE_DIR": config.CACHE_DIR}
            command = [sys.executable, "-P", "-c", f"import {module}"]
            subprocess.run(command, env=os.environ | places, check=False)
        import_module(module)


class _UncachedError(Exception):
    pass


class _Interrupter(event.Listener):  # type: ignore[misc]
    has_cache = False

    def on_start(self, started: Any) -> None:
        self.has_cache = started.data["dispatcher"].stats.cache_path is not None
        raise _UncachedError

    def on_end(self, ended: Any) -> None:
        pass
