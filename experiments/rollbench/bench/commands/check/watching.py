"""Shows `check` the envs that the product makes, and what they return before it is converted."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from rollbench.actors.envs.source import EnvSource


@dataclass(frozen=True, kw_only=True)
class WatchedSource(EnvSource):
    made: Callable[[Any], None]  # gets each env, with all its wrappers

    @classmethod
    def of(cls, source: EnvSource, made: Callable[[Any], None]) -> "WatchedSource":
        return cls(**vars(source), made=made)

    def wrapped(self, env: Any, index: int) -> Any:
        self.made(env := super().wrapped(env, index))
        return env


def watch(env: Any, method: str, seen: Callable[[Any, float], None]) -> None:
    """From now on `seen` gets each result of the method, and the seconds that it took."""
    call = getattr(env, method)

    def watched(*arguments: object, **named: object) -> Any:
        began = time.perf_counter()
        _finish(result := call(*arguments, **named))
        seen(result, time.perf_counter() - began)
        return result

    vars(env)[method] = watched


def _finish(value: Any) -> None:
    """Waits for arrays that are computed in the background, as JAX's are."""
    if isinstance(value, dict | tuple):
        for part in value.values() if isinstance(value, dict) else value:
            _finish(part)
    elif not isinstance(value, np.ndarray | float | int) and hasattr(value, "__array__"):
        with suppress(TypeError, RuntimeError):  # the product says so, if it needs the value
            np.asarray(value)
