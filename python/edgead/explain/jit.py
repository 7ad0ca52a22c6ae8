"""How numba compiles and caches every kernel."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])

_REORDERED = {"reassoc", "contract", "arcp", "nsz"}
"""Sums may be reordered, but NaN and infinity keep their meaning."""
INLINED = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False, "forceinline": True}
"""The options of a function that only kernels call."""


List = numba.typed.List


def kernel(signature: str) -> Callable[[F], F]:
    """Compile at import, for those types alone, and cache on disk where that is possible."""
    return lambda function: _cached(function, signature)


def lazy_kernel(function: F) -> F:
    """Compile at the first call, and cache likewise, for as long as its folder does not change."""
    # numba watches the kernel's file alone, and fails on a cache that names a class which is gone.
    sources = sorted(Path(function.__code__.co_filename).parent.glob("*.py"))
    function.__qualname__ += f"_{zlib.crc32(b''.join(map(Path.read_bytes, sources))):08x}"
    return _cached(function, fastmath=_REORDERED, nogil=True)


def specialised(compiled: Any, *examples: Any) -> Any:
    """A kernel for arguments of just these types, whose calls then skip the choice among types."""
    return compiled.compile(tuple(map(numba.typeof, examples)))


def step(function: F, inline: bool = True, allocates: bool = False) -> F:
    """A part of a kernel. Unless it `allocates`, it counts no references, which halves its time."""
    options = INLINED | {"_nrt": allocates, "forceinline": inline}
    jit = numba.njit(error_model="numpy", fastmath=_REORDERED, **options)
    return cast(F, jit(function))


def seldom_step(function: F) -> F:
    """Not inlined. Its call copies each array's description, but it compiles sooner."""
    return step(function, inline=False)


def allocating_step(function: F) -> F:
    return step(function, inline=False, allocates=True)


def _cached(function: F, *signatures: str, **options: Any) -> F:
    try:
        compiled = numba.njit(*signatures, cache=True, error_model="numpy", **options)(function)
    except (RuntimeError, OSError):  # neither the install nor the home folder is writable
        compiled = numba.njit(*signatures, error_model="numpy", **options)(function)
    return cast(F, compiled)
