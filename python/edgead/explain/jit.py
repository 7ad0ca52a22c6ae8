"""The one place where numba is imported."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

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
