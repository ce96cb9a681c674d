"""Holds what an env returns to its spaces, and notices arrays that it writes over."""

from typing import Any, Literal

import numpy as np

from rollbench.bench.checking.structure import Mismatch, Space, bounds, leaves
from rollbench.bench.checking.subject import Step, Subject
from rollbench.core.spaces import Array
from rollbench.results.checkup import Finding, Kind

_LARGEST = np.finfo(np.float32).max


class Inspector:
    """Keeps the first sighting of each kind of defect in each field. Raises `Mismatch`."""

    def __init__(self, subject: Subject) -> None:
        self._space = subject.observation_space
        self._scalar = (subject.envs,) if subject.native else ()
        self._found: dict[tuple[Kind, str], Finding] = {}
        self._previous: list[tuple[str, Array, bytes]] = []

    @property
    def findings(self) -> list[Finding]:
        return list(self._found.values())

    def observation(self, obs: Any, when: str) -> None:
        for path, array, content in self._previous:
            if array.tobytes() != content:
                message = (
                    f"The env reuses the array {path}: it changed after it was returned, {when}. "
                    "rollbench copies it in time, but code that keeps observations must too."
                )
                self._add("warning", "reused", path, message)
        parts = list(leaves(self._space, obs, "obs"))
        self._previous = [(p, v, v.tobytes()) for p, _, v in parts if isinstance(v, np.ndarray)]
        for path, space, value in parts:
            self._leaf(path, space, value, when)

    def step(self, step: Step, when: str) -> None:
        for name in ("reward", "terminated", "truncated"):
            self._numbers(name, getattr(step, name), self._scalar, when)
        self.observation(step.obs, when)

    def _leaf(self, path: str, space: Space, value: Any, when: str) -> None:
        if (limits := bounds(space)) is None:
            if not space.contains(value):
                self._add("warning", "out of space", path, f"{path} is outside its space {when}.")
            return
        array = self._numbers(path, value, space.shape or (), when)
        dtype = np.dtype(space.dtype)
        # A Python number or list has no dtype of its own to be wrong.
        if hasattr(value, "dtype") and not np.can_cast(array.dtype, dtype):
            message = f"{path} is {array.dtype} {when}, and is cast to its space's {dtype}."
            self._add("warning", "dtype", path, message)
        with np.errstate(all="ignore"):  # as it will be stored, lest rounding look like a defect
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

    def _numbers(self, path: str, value: Any, shape: tuple[int, ...], when: str) -> Array:
        try:
            array = np.asarray(value)
        except (TypeError, ValueError) as error:
            raise Mismatch(f"{path} is not an array of numbers: {error}") from None
        if array.dtype.kind not in "biuf":
            raise Mismatch(f"{path} is {value!r:.60}, not a number or an array of them")
        if array.shape != shape:
            raise Mismatch(f"{path} has the shape {array.shape}, and should have {shape}")
        if not np.isfinite(array).all():
            self._add("error", "not finite", path, f"{path} is NaN or infinite {when}.")
        elif (np.abs(array) > _LARGEST).any():
            message = f"{path} is too large {when} for float32, in which training is done."
            self._add("error", "not finite", path, message)
        return array

    def _add(
        self, severity: Literal["error", "warning"], kind: Kind, path: str, message: str
    ) -> None:
        self._found.setdefault((kind, path), Finding(severity=severity, kind=kind, message=message))
