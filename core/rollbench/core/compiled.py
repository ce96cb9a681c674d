"""Compiles a function with numba, cached where some folder is writable."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(signature: Any = None, **options: Any) -> Callable[[Function], Function]:
    """The cache misses edits to other files, so keep functions that call each other in one."""

    def decorate(function: Function) -> Function:
        try:
            return cast(Function, numba.njit(signature, cache=True, **options)(function))
        except RuntimeError:  # a read-only install, and no writable home
            return cast(Function, numba.njit(signature, **options)(function))

    return decorate
