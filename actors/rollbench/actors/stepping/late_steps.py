"""Matches each step's outcome with its action, when the two are in different rows of the grid."""

import numpy as np

from rollbench.actors.stepping.grid import Grid
from rollbench.core.data.rollout import Rollout
from rollbench.core.data.spaces import Array

_VERSION = "version of the weights"


class LateSteps:
    """Builds rollouts from steps that finish later than the row in which their action was chosen.

    A step may even finish during a later rollout, after newer weights were loaded. Such a step
    becomes a segment of its own and keeps the version of the weights that chose its action, so the
    bound on policy lag also holds for it.

    The exception is an agent's last step that waited for a reward at the end of the episode. That
    step takes the version of the rollout in which the reward arrived. Otherwise, in long episodes,
    all such rewards would be dropped as too old.
    """

    def __init__(self) -> None:
        self._carried: dict[str, Array] = {}  # the policy's outputs at each column's last action

    def pack(
        self, grid: Grid, steps: int, columns: dict[str, Array], version: int
    ) -> tuple[Rollout, tuple[tuple[int, Rollout], ...]]:
        """Return the current weights' rollout, and (version, rollout) pairs for older weights."""
        began = grid.acting[:steps]
        width = began.shape[1]
        rows = np.maximum.accumulate(np.where(began, np.arange(1, steps + 1)[:, None], 0))
        # In a turn-based game the policy has one column for all the seats of an env.
        count = columns["actions"].shape[1]
        column, seats = np.arange(width), width // count
        # This is each step's place among the carried outputs, followed by this rollout's outputs.
        places = np.where(rows, width + (rows - 1) * count + column // seats, column)
        aligned = {}
        for name, chosen in {**columns, _VERSION: np.full((steps, count), version)}.items():
            carried = self._carried.get(name, chosen[0].repeat(seats, axis=0))
            history = np.concatenate([carried, chosen.reshape(-1, *chosen.shape[2:])])
            aligned[name] = history.take(places, axis=0)
        self._carried = {name: each[-1].copy() for name, each in aligned.items()}
        aligned[_VERSION][grid.paid_late[:steps]] = version

        whole = grid.pack(steps, aligned, cut=aligned[_VERSION] != version)
        versions = whole.extras.pop(_VERSION)[whole.last]
        older = sorted(set(versions[versions != version].tolist()))
        if not older:
            return whole, ()
        *late, own = [(v, whole.segments(np.flatnonzero(versions == v))) for v in (*older, version)]
        return own[1], tuple(late)
