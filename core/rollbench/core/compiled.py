"""Compiles functions with numba, and caches the machine code if a cache folder is writable."""

import inspect
import zlib
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(signature: Any = None, **options: Any) -> Callable[[Function], Function]:
    """Return a decorator like `numba.njit` that caches the compiled function on disk if it can.

    numba does not invalidate a function's cache when another file changes, so keep compiled
    functions that call each other in one file, or use `depending_on`.
    """

    def decorate(function: Function) -> Function:
        try:
            return cast(Function, numba.njit(signature, cache=True, **options)(function))
        except RuntimeError:  # no cache folder: the install and the home folder are read-only
            return cast(Function, numba.njit(signature, **options)(function))

    return decorate


def depending_on(modules: Sequence[ModuleType], **options: Any) -> Callable[[Function], Function]:
    """Return a decorator like `compiled`, whose cache also notices changes to these modules."""
    checksum = zlib.crc32("".join(map(inspect.getsource, modules)).encode())

    def decorate(function: Function) -> Function:
        function.__qualname__ += f"_{checksum:x}"  # numba names a cache file after the function
        return compiled(**options)(function)

    return decorate
