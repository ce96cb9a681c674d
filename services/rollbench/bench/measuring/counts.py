"""Reads what the counter has written in all of a command's processes."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rollbench.bench.measuring import counter
from rollbench.bench.measuring.counter import ENVS, FIELDS, STEPS, TIME
from rollbench.core.spaces import Array

_NAME = "rollbench_counter"


def install(folder: Path) -> None:
    """A Python that has this folder on its path counts into it."""
    shutil.copy(counter.__file__, folder / f"{_NAME}.py")
    (folder / "sitecustomize.py").write_text(f"import {_NAME}\n\n{_NAME}.install()\n")


@dataclass(frozen=True)
class Counts:
    """A row for each mark, in order of time, with what its thread did until its next one."""

    rows: Array
    threads: Array  # which each row is from
    learned: float | None  # when torch's first optimizer step ended
    has_torch: bool

    @classmethod
    def read(cls, folder: Path) -> "Counts":
        parts = [_increments(file) for file in sorted(folder.glob("*.steps"))]
        rows = np.concatenate([np.zeros((0, len(FIELDS))), *parts])
        threads = np.repeat(np.arange(len(parts)), list(map(len, parts)) or 0)
        order = rows[:, TIME].argsort()
        learned = min(map(float, _lines(folder, counter.LEARNED)), default=None)
        return cls(rows[order], threads[order], learned, (folder / counter.HAS_TORCH).exists())

    @property
    def steps(self) -> int:
        return int(self.rows[:, STEPS].sum())


def env_names(folder: Path) -> list[str]:
    return sorted(set(_lines(folder, "*.env")))


def _lines(folder: Path, pattern: str) -> list[str]:
    return [line for file in folder.glob(pattern) for line in file.read_text("utf-8").splitlines()]


def _increments(file: Path) -> Array:
    numbers = np.fromfile(file)
    table = numbers[: len(numbers) // len(FIELDS) * len(FIELDS)].reshape(-1, len(FIELDS))
    totals, marks = table[:1], table[1:]
    rows: Array = np.diff(np.concatenate([marks, totals]), axis=0).clip(0)
    rows[:, [TIME, ENVS]] = marks[:, [TIME, ENVS]]
    return rows
