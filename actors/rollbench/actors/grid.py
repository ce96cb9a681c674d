"""The time-by-env arrays that a batch of envs writes into, and their packing as a rollout."""

from collections.abc import Mapping

import numpy as np

from rollbench.core.rollout import Bools, Ints, Rollout
from rollbench.core.spaces import Array, Floats, Observations, PackedObservations


class Grid:
    """`obs[t]` is what the policy saw at step `t`; after an episode's end, a reset observation."""

    def __init__(
        self, steps: int, envs: int, observations: Observations | PackedObservations
    ) -> None:
        self.obs: Array = np.zeros((steps + 1, envs, *observations.shape), observations.dtype)
        self.rewards: Floats = np.zeros((steps, envs), np.float32)
        self.terminated: Bools = np.zeros((steps, envs), bool)
        self.done: Bools = np.zeros((steps, envs), bool)
        self.real: Bools = np.ones((steps, envs), bool)  # false for an autoreset filler step
        self.starts: Bools = np.zeros((steps + 1, envs), bool)  # `obs` may begin an episode
        self.starts[0] = True
        self._final_obs: list[Array] = []  # in the order of `done.nonzero()`

    def end_episodes(
        self, step: int, envs: Ints | list[int], terminated: object, final_obs: object
    ) -> None:
        """Record episodes' ends, in rising order of step and env. `final_obs` is copied."""
        self.done[step, envs] = self.starts[step + 1, envs] = True
        self.terminated[step, envs] = terminated
        self._final_obs.append(np.array(final_obs, self.obs.dtype))

    def advance(self, steps: int) -> None:
        """Start again from where `steps` steps ended."""
        self.obs[0] = self.obs[steps]
        self.starts[0] = self.starts[steps]
        self.terminated[:] = self.done[:] = self.starts[1:] = False
        self.real[:] = True
        self._final_obs.clear()

    def pack(self, steps: int, columns: Mapping[str, Array]) -> Rollout:
        """A copy of the real ones among the first `steps` steps, env by env."""
        done, real = self.done[:steps], self.real[:steps]
        cut = np.flatnonzero(real[-1] & ~done[-1])
        last = done.copy()
        last[-1, cut] = True
        end_steps, end_envs = done.nonzero()
        order = np.argsort(np.append(end_envs * steps + end_steps, cut * steps + steps - 1))
        last_obs = np.concatenate([*self._final_obs, self.obs[steps, cut]])[order]

        env, step = real.T.nonzero()
        rows = step * real.shape[1] + env
        own = {
            "obs": self.obs,
            "rewards": self.rewards,
            "terminated": self.terminated,
            "last": last,
        }
        taken = {
            name: column.reshape(-1, *column.shape[2:]).take(rows, axis=0)
            for name, column in {**own, **columns}.items()
        }
        common = {name: taken.pop(name) for name in (*own, "actions")}
        return Rollout(**common, last_obs=last_obs, extras=taken)
