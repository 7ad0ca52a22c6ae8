"""The one place where numba is imported."""

import os
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import Any, TypeVar, cast

import numba
from numba.core import event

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

    A process never gets back the 50 MB that the compiler takes.
    """
    with suppress(_UncachedError), event.install_listener("numba:compile", _Interrupter()):
        import_module(module)
        return
    paths = os.pathsep.join(sys.path)
    command = [sys.executable, "-P", "-c", f"import {module}"]
    with suppress(OSError):  # whatever the child does not cache is compiled here after all
        subprocess.run(command, env=os.environ | {"PYTHONPATH": paths}, check=False)
    import_module(module)


class _UncachedError(Exception):
    pass


class _Interrupter(event.Listener):
    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"].stats.cache_path:
            raise _UncachedError

    def on_end(self, ended: Any) -> None:
        pass
