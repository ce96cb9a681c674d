"""Compiles functions with numba, and caches the machine code if a cache folder is writable."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(signature: Any = None, **options: Any) -> Callable[[Function], Function]:
    """Return a decorator like `numba.njit` that caches the compiled function on disk if it can.

    numba does not invalidate a function's cache when another file changes, so keep compiled
    functions that call each other in one file.
    """

    def decorate(function: Function) -> Function:
        try:
            return cast(Function, numba.njit(signature, cache=True, **options)(function))
        except RuntimeError:  # no cache folder: the install and the home folder are read-only
            return cast(Function, numba.njit(signature, **options)(function))

    return decorate
