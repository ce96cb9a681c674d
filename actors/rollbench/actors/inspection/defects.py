"""Finds defects in an env's observations and rewards that a run would miss or hit only later."""

from contextlib import suppress
from typing import Any, Literal, NamedTuple

import numpy as np
from gymnasium.vector import VectorEnv
from gymnasium.vector.utils import batch_space

from rollbench.actors.envs.pettingzoo import is_parallel
from rollbench.actors.inspection.describing import gym_spaces_of
from rollbench.actors.inspection.space_leaves import Space, bounds, leaves
from rollbench.core.data.spaces import Array

_LARGEST = np.finfo(np.float32).max
# Malformed values are ignored here, because the env driver rejects them right afterwards.
_MALFORMED = LookupError, TypeError, ValueError, AttributeError, RuntimeError

Severity = Literal["error", "warning"]
DefectKind = Literal["not finite", "dtype", "out of space", "reused"]


class Defect(NamedTuple):
    """A problem with a value that an env returned, and the message that reports it."""

    severity: Severity
    kind: DefectKind
    message: str


class Inspector:
    """Checks an env's outputs, and keeps the first occurrence of each kind of defect per field."""

    def __init__(self, env: Any) -> None:
        space = gym_spaces_of(env)[0]
        self._space = batch_space(space, env.num_envs) if isinstance(env, VectorEnv) else space
        self._agents = is_parallel(env)
        self._found: dict[tuple[DefectKind, str], Defect] = {}
        self._previous: list[tuple[str, Array, bytes]] = []

    @property
    def defects(self) -> list[Defect]:
        return list(self._found.values())

    def inspect(self, result: Any, when: str) -> None:
        """Check the result of one `reset` or `step` call. `when` describes the call in messages."""
        for path, array, content in self._previous:
            if array.tobytes() != content:
                message = (
                    f"The env reuses the array {path}: it changed after it was returned, {when}. "
                    "rollbench copies it in time, but code that keeps observations must too."
                )
                self._add("warning", "reused", path, message)
        with suppress(*_MALFORMED):
            for reward in self._of_each_agent(result[1]) if len(result) == 5 else ():
                self._numbers("reward", reward, when)
            observations = self._of_each_agent(result[0])
            parts = [part for obs in observations for part in leaves(self._space, obs, "obs")]
            self._previous = [(p, v, v.tobytes()) for p, _, v in parts if isinstance(v, np.ndarray)]
            for path, space, value in parts:
                self._leaf(path, space, value, when)

    def _of_each_agent(self, value: Any) -> list[Any]:
        return list(value.values()) if self._agents else [value]

    def _leaf(self, path: str, space: Space, value: Any, when: str) -> None:
        if (limits := bounds(space)) is None:
            return
        array = self._numbers(path, value, when).reshape(space.shape or ())
        dtype = np.dtype(space.dtype)
        # A Python number or list has no dtype of its own to be wrong.
        if hasattr(value, "dtype") and dtype.kind == "f" and not np.can_cast(array.dtype, dtype):
            message = f"{path} is {array.dtype} {when}, and is cast to its space's {dtype}."
            self._add("warning", "dtype", path, message)
        with np.errstate(all="ignore"):  # compare after the cast, so that rounding is not a defect
            stored = array.astype(dtype) if dtype.kind == "f" else array
        outside = np.isfinite(array) & ((stored < limits[0]) | (stored > limits[1]))
        if outside.any():
            place = tuple(np.argwhere(outside)[0].tolist())
            low, high = (np.broadcast_to(limit, array.shape)[place] for limit in limits)
            message = (
                f"{path}{list(place) or ''} is {float(array[place]):.6g} {when}, outside its "
                f"space's {float(low):.6g} to {float(high):.6g}."
            )
            self._add("warning", "out of space", path, message)

    def _numbers(self, path: str, value: Any, when: str) -> Array:
        array = np.asarray(value)
        if not np.isfinite(array).all():
            self._add("error", "not finite", path, f"{path} is NaN or infinite {when}.")
        elif (np.abs(array) > _LARGEST).any():
            message = f"{path} is too large {when} for float32, which training uses. Scale it down."
            self._add("error", "not finite", path, message)
        return array

    def _add(self, severity: Severity, kind: DefectKind, path: str, message: str) -> None:
        self._found.setdefault((kind, path), Defect(severity, kind, message))
