"""The time-by-env arrays that a batch of envs writes into, and their packing as a rollout."""

from collections.abc import Mapping

import numpy as np

from rollbench.actors.envs.game_scores import GameScore
from rollbench.core.data.rollout import Bools, Ints, Rollout
from rollbench.core.data.spaces import Array, Floats, Observations, PackedObservations


class Grid:
    """`obs[t]` is what the policy saw at step `t`; after an episode's end, a reset observation.

    It has a column for each env, or with `agents` for each agent of each env. A step is entered
    in the row in which its outcome is known. That is later than the row in which the policy acted
    if the env was not waited for, or if the agent had to wait for its reward or its next turn.
    """

    def __init__(
        self,
        steps: int,
        envs: int,
        observations: Observations | PackedObservations,
        agents: int | None = None,
        seats: int = 1,
    ) -> None:
        columns = envs * (agents or 1)
        self.envs, self.agents = envs, agents
        self.obs: Array = np.zeros((steps + 1, columns, *observations.shape), observations.dtype)
        self.rewards: Floats = np.zeros((steps, columns), np.float32)
        self.terminated: Bools = np.zeros((steps, columns), bool)
        self.done: Bools = np.zeros((steps, columns), bool)
        # False for an autoreset's filler step, an absent agent, and an env that is not ready.
        self.real: Bools = np.ones((steps, columns), bool)
        self.starts: Bools = np.zeros((steps + 1, columns), bool)  # `obs` may begin an episode
        self.starts[0] = True
        # True where the env takes the action that is chosen for this observation.
        self.acting: Bools = np.ones((steps + 1, columns), bool)
        # True for the last step of an agent that left, and was held back for a later reward.
        self.paid_late: Bools = np.zeros((steps, columns), bool)
        # `rewards`, `done` and `real` for each env as a whole. Each seat has a score of its own.
        self.scores: Floats = (
            np.zeros((steps, envs, seats), np.float32) if agents else self.rewards[:, :, None]
        )
        self.over: Bools = np.zeros((steps, envs), bool) if agents else self.done
        self.stepped: Bools = np.ones((steps, envs), bool) if agents else self.real
        self.game_scores: dict[tuple[int, int], GameScore] = {}  # by step and env
        self._final_obs: list[Array] = []  # in the order of `done.nonzero()`

    def end_episodes(
        self, step: int, columns: Ints | list[int], terminated: object, final_obs: object
    ) -> None:
        """Record episodes' ends, in rising order of step and column. `final_obs` is copied."""
        self.done[step, columns] = self.starts[step + 1, columns] = True
        self.terminated[step, columns] = terminated
        self._final_obs.append(np.array(final_obs, self.obs.dtype))

    def movers(self, step: int) -> tuple[Ints, Ints]:
        """In a turn-based game: the seat whose turn it is in each env, and that seat's column."""
        acting = self.acting[step].reshape(self.envs, -1)
        seats = acting.argmax(1)
        return seats, np.arange(0, acting.size, acting.shape[1]) + seats

    def samples(self, step: int) -> int:
        """The actions that envs took in this row, if all were waited for."""
        return int(np.count_nonzero(self.acting[step] if self.agents else self.real[step]))

    def advance(self, steps: int) -> None:
        """Start again from where `steps` steps ended."""
        self.obs[0] = self.obs[steps]
        self.starts[0] = self.starts[steps]
        self.acting[0] = self.acting[steps]
        self.terminated[:steps] = self.done[:steps] = self.over[:steps] = False
        self.starts[1 : steps + 1] = False
        self.real[:steps] = True
        self.game_scores.clear()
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
