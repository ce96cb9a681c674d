"""Reads the step counts that the processes of a measured command have written to disk."""

import json
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from rollbench.bench.commands.measure.inside import layout
from rollbench.bench.commands.measure.inside.layout import (
    BEGAN,
    CALL_FIELDS,
    FIELDS,
    HEADER_DOUBLES,
    STATES,
    STEPS,
    TIME,
)
from rollbench.core.data.spaces import Array


@dataclass(frozen=True, eq=False)
class Stream:
    """The steps that one thread took in one class of env, from one place in the trainer's code.

    inside/layout.py defines the columns of `rows`, `totals` and `calls`.
    """

    key: str
    origin: str  # This says how the env was detected: `LIBRARY`, `FOUND` or `REPORTED`.
    env_class: str  # This is the class of the outermost wrapper, which the trainer calls.
    name: str  # This is the registered id of the unwrapped env, or else its class name.
    process: int
    thread: int
    instance: int  # This is the `id()` of the first env object that the stream stepped.
    places: list[str]  # This is the call stack, as FILE:FUNCTION:LINE, innermost first.
    evaluation_names: int  # This many stack frames have a name such as `evaluate` or `test`.
    rows: Array  # Each row holds a time, and the work done from then until the next row's time.
    totals: Array
    calls: Array  # These are the most recent calls of the env, oldest first.

    @property
    def times(self) -> Array:
        return self.rows[:, TIME]

    @property
    def steps(self) -> int:
        return int(self.rows[:, STEPS].sum())


def _no_times() -> Array:
    return np.zeros(0)


@dataclass(frozen=True)
class StepCounts:
    """The env steps and optimizer steps of a measured command so far, on the monotonic clock."""

    streams: list[Stream]
    updates: Array = field(default_factory=_no_times)  # A torch optimizer stepped at these times.
    # A compiled optax update is seen only once, when JAX traces it.
    optax_updates: Array = field(default_factory=_no_times)
    has_optimizer: bool = False  # This says whether the command has created a torch optimizer.
    has_optax: bool = False
    has_jax: bool = False

    @classmethod
    def read(cls, folder: Path) -> "StepCounts":
        streams = map(_read_stream, sorted(folder.glob("*.json")))
        return cls(
            streams=[each for each in streams if len(each.rows)],
            updates=_read_times(folder / layout.UPDATES),
            optax_updates=_read_times(folder / layout.OPTAX_APPLIED),
            has_optimizer=(folder / layout.OPTIMIZER_MADE).exists(),
            has_optax=(folder / layout.OPTAX_IMPORTED).exists(),
            has_jax=(folder / layout.JAX_IMPORTED).exists(),
        )


def _read_times(file: Path) -> Array:
    return np.sort(np.fromfile(file)) if file.exists() else _no_times()


def _read_stream(description: Path) -> Stream:
    numbers = np.fromfile(description.with_suffix(".steps"))
    totals, ring, rest = np.split(numbers, [len(FIELDS), HEADER_DOUBLES])
    marks = rest[: len(rest) // len(FIELDS) * len(FIELDS)].reshape(-1, len(FIELDS))
    rows = np.diff(np.vstack([marks, totals]), axis=0).clip(0)
    rows[:, STATES] = marks[:, STATES]
    calls = ring.reshape(-1, len(CALL_FIELDS))
    calls = calls[calls[:, BEGAN] > 0]
    return Stream(
        key=description.stem,
        **json.loads(description.read_text("utf-8")),
        rows=rows,
        totals=totals,
        calls=calls[calls[:, BEGAN].argsort()],
    )
