"""Lets `check` observe each env that is created, and the raw values that the env returns."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from rollbench.actors.envs.source import EnvSource


@dataclass(frozen=True, kw_only=True)
class WatchedSource(EnvSource):
    """An env source that passes every env that it creates to a callback."""

    made: Callable[[Any], None]  # gets each env, with all its wrappers

    @classmethod
    def of(cls, source: EnvSource, made: Callable[[Any], None]) -> "WatchedSource":
        return cls(**vars(source), made=made)

    def wrapped(self, env: Any, index: int) -> Any:
        self.made(env := super().wrapped(env, index))
        return env


def watch(env: Any, method: str, seen: Callable[[Any, float], None]) -> None:
    """Report every later call of `env`'s method to `seen`, with its result and its duration."""
    call = getattr(env, method)

    def watched(*arguments: object, **named: object) -> Any:
        began = time.perf_counter()
        _wait_for_arrays(result := call(*arguments, **named))
        seen(result, time.perf_counter() - began)
        return result

    vars(env)[method] = watched


def _wait_for_arrays(value: Any) -> None:
    """Wait for any arrays in `value` that are still being computed asynchronously, as in JAX."""
    if isinstance(value, dict | tuple):
        for part in value.values() if isinstance(value, dict) else value:
            _wait_for_arrays(part)
    elif not isinstance(value, np.ndarray | float | int) and hasattr(value, "__array__"):
        # The env driver reports this error if it needs the value.
        with suppress(TypeError, RuntimeError):
            np.asarray(value)
