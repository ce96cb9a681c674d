"""The time-by-env arrays that store a batch of envs' steps until they are packed as a rollout."""

from collections.abc import Mapping

import numpy as np

from rollbench.actors.envs.game_scores import GameScore
from rollbench.core.data.rollout import Bools, Ints, Rollout
from rollbench.core.data.spaces import Array, Floats, Observations, PackedObservations


class Grid:
    """Stores steps in arrays with a row for each time step and a column for each env or agent.

    `obs[t]` is the observation that the policy saw at step `t`. After an episode ends, that is the
    first observation of the next episode.

    A step is stored in the row in which its outcome becomes known. That is later than the row in
    which the policy acted if the actor did not wait for the env, or if the agent had to wait for
    its reward or its next turn.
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
        # True where `obs` may be the first observation of an episode.
        self.starts: Bools = np.zeros((steps + 1, columns), bool)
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
        self, step: int | Ints, columns: Ints | list[int], terminated: object, final_obs: object
    ) -> None:
        """Record that episodes ended in these columns, and copy their final observations.

        Calls must come in increasing order of step and column.
        """
        self.done[step, columns] = self.starts[step + 1, columns] = True
        self.terminated[step, columns] = terminated
        self._final_obs.append(np.array(final_obs, self.obs.dtype))

    def movers(self, step: int) -> tuple[Ints, Ints]:
        """Return, for each env of a turn-based game, the seat to move and that seat's column."""
        acting = self.acting[step].reshape(self.envs, -1)
        seats = acting.argmax(1)
        return seats, np.arange(0, acting.size, acting.shape[1]) + seats

    def samples(self, step: int) -> int:
        """Return the number of actions taken in this row, if the actor waited for all envs."""
        return int(np.count_nonzero(self.acting[step] if self.agents else self.real[step]))

    def advance(self, steps: int) -> None:
        """Clear the first `steps` rows, and move the observations that follow them to row 0."""
        self.obs[0] = self.obs[steps]
        self.starts[0] = self.starts[steps]
        self.acting[0] = self.acting[steps]
        self.terminated[:steps] = self.done[:steps] = self.over[:steps] = False
        self.starts[1 : steps + 1] = False
        self.real[:steps] = True
        self.game_scores.clear()
        self._final_obs.clear()

    def pack(self, steps: int, columns: Mapping[str, Array], cut: Bools | None = None) -> Rollout:
        """Copy the real samples in the first `steps` rows into a rollout, one column after another.

        A segment ends at the end of an episode or of a column, and wherever `cut` is true.
        """
        done, width = self.done[:steps], self.real.shape[1]
        if cut is None and not self._final_obs and self.real[:steps].all():
            return self._pack_whole_columns(steps, columns)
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

    def _pack_whole_columns(self, steps: int, columns: Mapping[str, Array]) -> Rollout:
        """Do what `pack` does, in a third of the time, when each column is one whole segment."""
        own = {"obs": self.obs, "rewards": self.rewards, "terminated": self.terminated}
        taken = {
            name: array[:steps].swapaxes(0, 1).copy().reshape(-1, *array.shape[2:])
            for name, array in {**own, **columns}.items()
        }
        last = np.zeros(len(taken["rewards"]), bool)
        last[steps - 1 :: steps] = True
        common = {name: taken.pop(name) for name in (*own, "actions")}
        return Rollout(**common, last=last, last_obs=self.obs[steps].copy(), extras=taken)
