"""The time-by-env arrays that a batch of envs writes into, and their packing as a rollout."""

from collections.abc import Mapping

import numpy as np

from rollbench.core.rollout import Bools, Ints, Rollout
from rollbench.core.spaces import Array, Floats, Observations, PackedObservations


class Grid:
    """`obs[t]` is what the policy saw at step `t`; after an episode's end, a reset observation.

    It has a column for each env, or with `agents` for each agent of each env.
    """

    def __init__(
        self,
        steps: int,
        envs: int,
        observations: Observations | PackedObservations,
        agents: int | None = None,
    ) -> None:
        columns = envs * (agents or 1)
        self.obs: Array = np.zeros((steps + 1, columns, *observations.shape), observations.dtype)
        self.rewards: Floats = np.zeros((steps, columns), np.float32)
        self.terminated: Bools = np.zeros((steps, columns), bool)
        self.done: Bools = np.zeros((steps, columns), bool)
        # False for an autoreset's filler step, an absent agent, and an env that is not ready.
        self.real: Bools = np.ones((steps, columns), bool)
        self.starts: Bools = np.zeros((steps + 1, columns), bool)  # `obs` may begin an episode
        self.starts[0] = True
        # `rewards`, `done` and `real` for each env as a whole.
        self.scores: Floats = np.zeros((steps, envs), np.float32) if agents else self.rewards
        self.over: Bools = np.zeros((steps, envs), bool) if agents else self.done
        self.stepped: Bools = np.ones((steps, envs), bool) if agents else self.real
        self._final_obs: list[Array] = []  # in the order of `done.nonzero()`

    def end_episodes(
        self, step: int, columns: Ints | list[int], terminated: object, final_obs: object
    ) -> None:
        """Record episodes' ends, in rising order of step and column. `final_obs` is copied."""
        self.done[step, columns] = self.starts[step + 1, columns] = True
        self.terminated[step, columns] = terminated
        self._final_obs.append(np.array(final_obs, self.obs.dtype))

    def advance(self, steps: int) -> None:
        """Start again from where `steps` steps ended."""
        self.obs[0] = self.obs[steps]
        self.starts[0] = self.starts[steps]
        self.terminated[:steps] = self.done[:steps] = self.over[:steps] = False
        self.starts[1 : steps + 1] = False
        self.real[:steps] = True
        self._final_obs.clear()

    def pack(self, steps: int, columns: Mapping[str, Array], cut: Bools | None = None) -> Rollout:
        """A copy of the real ones among the first `steps` steps, column by column.

        A segment also ends wherever `cut` is true.
        """
        done, width = self.done[:steps], self.real.shape[1]
        column, step = self.real[:steps].T.nonzero()
        rows = step * width + column
        own = {"obs": self.obs, "rewards": self.rewards, "terminated": self.terminated}
        taken = {
            name: array.reshape(-1, *array.shape[2:]).take(rows, axis=0)
            for name, array in {**own, "last": done, **columns}.items()
        }
        ended = taken.pop("last")
        last = ended | (np.diff(column, append=-1) != 0)
        if cut is not None:
            last |= cut[step, column]
        last_obs = self.obs[step[last] + 1, column[last]]
        if self._final_obs:
            order = np.searchsorted(np.flatnonzero(done), rows[ended])
            last_obs[ended[last]] = np.concatenate(self._final_obs)[order]
        common = {name: taken.pop(name) for name in (*own, "actions")}
        return Rollout(**common, last=last, last_obs=last_obs, extras=taken)
