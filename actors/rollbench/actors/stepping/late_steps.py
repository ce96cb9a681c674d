"""Joins each step's outcome to the action that began it, where the two are in different rows."""

import numpy as np

from rollbench.actors.stepping.grid import Grid
from rollbench.core.data.rollout import Rollout
from rollbench.core.data.spaces import Array

_VERSION = "version of the weights"


class LateSteps:
    """The policy writes the row in which a step begins, and the env the row in which it ends.

    That may be in a later rollout, under newer weights. Such a step becomes a segment of its own,
    and keeps its version, so that the bound on policy lag holds for it too.

    The exception is a step that was held back for a reward at the episode's end. It takes the
    version of the rollout in which it was paid, or long episodes would lose all such rewards.
    """

    def __init__(self) -> None:
        self._carried: dict[str, Array] = {}  # each column's values at its latest action

    def pack(
        self, grid: Grid, steps: int, columns: dict[str, Array], version: int
    ) -> tuple[Rollout, tuple[tuple[int, Rollout], ...]]:
        """The rollout of this version, and those of older ones."""
        began = grid.acting[:steps]
        width = began.shape[1]
        rows = np.maximum.accumulate(np.where(began, np.arange(1, steps + 1)[:, None], 0))
        aligned = {}
        for name, chosen in {**columns, _VERSION: np.full((steps, width), version)}.items():
            # In a turn-based game the policy has one row for all the seats of an env.
            each = chosen.repeat(width // chosen.shape[1], axis=1)
            history = np.concatenate([self._carried.get(name, each[:1]), each])
            aligned[name] = history[rows, np.arange(width)]
        self._carried = {name: each[-1:].copy() for name, each in aligned.items()}
        aligned[_VERSION][grid.paid_late[:steps]] = version

        whole = grid.pack(steps, aligned, cut=aligned[_VERSION] != version)
        versions = whole.extras.pop(_VERSION)[whole.last]
        older = sorted(set(versions.tolist()) - {version})
        if not older:
            return whole, ()
        *late, own = [(v, whole.segments(np.flatnonzero(versions == v))) for v in (*older, version)]
        return own[1], tuple(late)
