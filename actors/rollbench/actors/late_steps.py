"""Joins each step's outcome to the action that began it, where not all envs are waited for."""

import numpy as np

from rollbench.actors.grid import Grid
from rollbench.core.rollout import Bools, Rollout
from rollbench.core.spaces import Array

_VERSION = "version of the weights"


class LateSteps:
    """The policy writes the row in which a step begins, and the env the row in which it ends.

    That may be in a later rollout, under newer weights. Such a step becomes a segment of its own,
    and keeps its version, so that the bound on policy lag holds for it too.
    """

    def __init__(self, columns: int) -> None:
        self._idle = np.ones(columns, bool)  # its latest step has been entered
        self._carried: dict[str, Array] = {}  # each column's values at its latest action

    def busy(self, grid: Grid, step: int) -> Bools:
        """The columns whose steps are still under way as this row begins."""
        width = len(self._idle) // grid.stepped.shape[1]
        return ~(grid.stepped[step - 1].repeat(width) if step else self._idle)

    def pack(
        self, grid: Grid, steps: int, columns: dict[str, Array], version: int
    ) -> tuple[Rollout, tuple[tuple[int, Rollout], ...]]:
        """The rollout of this version, and those of older ones."""
        width = len(self._idle)
        entered = grid.stepped[:steps].repeat(width // grid.stepped.shape[1], axis=1)
        began = np.concatenate([self._idle[None], entered[:-1]])
        rows = np.maximum.accumulate(np.where(began, np.arange(1, steps + 1)[:, None], 0))
        aligned = {
            name: np.concatenate([self._carried.get(name, each[:1]), each])[rows, np.arange(width)]
            for name, each in {**columns, _VERSION: np.full((steps, width), version)}.items()
        }
        self._idle = entered[-1]
        self._carried = {name: each[-1:] for name, each in aligned.items()}

        whole = grid.pack(steps, aligned, cut=aligned[_VERSION] != version)
        versions = whole.extras.pop(_VERSION)[whole.last]
        older = sorted(set(versions.tolist()) - {version})
        if not older:
            return whole, ()
        *late, own = [(v, whole.segments(np.flatnonzero(versions == v))) for v in (*older, version)]
        return own[1], tuple(late)
