"""Reads what the counter has written in all of a command's processes."""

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
    """The steps that one thread took in one class of env, from one place in the trainer's code."""

    key: str
    origin: str
    env_class: str  # of the object that the trainer calls
    name: str  # the registered id of the env beneath any wrappers, or else its class
    process: int
    thread: int
    instance: int  # identifies the first env object that it stepped, within the process
    places: list[str]  # the call stack, as FILE:FUNCTION:LINE, innermost first
    evaluation_names: int  # how many of those have a name such as `evaluate` or `test`
    rows: Array  # one for each mark, with what was done until the next one
    totals: Array
    calls: Array  # the most recent ones, oldest first

    @property
    def times(self) -> Array:
        return self.rows[:, TIME]

    @property
    def steps(self) -> int:
        return int(self.rows[:, STEPS].sum())


def _no_times() -> Array:
    return np.zeros(0)


@dataclass(frozen=True)
class Counts:
    """All that a command has been seen to do so far. Times are by the monotonic clock."""

    streams: list[Stream]
    updates: Array = field(default_factory=_no_times)  # when a torch optimizer stepped
    optax_updates: Array = field(default_factory=_no_times)  # compiled ones are seen only once
    has_optimizer: bool = False  # of torch's
    has_optax: bool = False
    has_jax: bool = False

    @classmethod
    def read(cls, folder: Path) -> "Counts":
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
