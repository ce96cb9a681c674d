"""The env under examination, plain or batched, behind one way of stepping it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space

from rollbench.actors.envs.packing import Packer
from rollbench.actors.envs.source import EnvSource
from rollbench.actors.policies.actions import random_allowed_actions
from rollbench.actors.stepping import autoreset_mode
from rollbench.bench.checking.structure import Mismatch
from rollbench.core.spaces import PackedObservations, Spaces

NATIVE_ENVS = 8


@dataclass(frozen=True)
class Step:
    """As the env returned it, uncopied."""

    obs: Any
    reward: Any
    terminated: Any
    truncated: Any

    @property
    def done(self) -> Any:
        return np.logical_or(self.terminated, self.truncated)


class Subject:
    """For a native env, the spaces and the values are the whole batch's."""

    def __init__(self, source: EnvSource, native: bool, spaces: Spaces | None = None) -> None:
        self._env: Any = source.make_native(NATIVE_ENVS) if native else source.make()
        env: Any = self._env
        self.native = native
        self.envs = NATIVE_ENVS if native else 1
        if native:  # as in a sweep, only its single spaces are read
            self.single_observation_space = env.single_observation_space
            self.single_action_space = env.single_action_space
            self.observation_space = batch_space(env.single_observation_space, self.envs)
            self.action_space = batch_space(env.single_action_space, self.envs)
            self._autoreset = autoreset_mode(env)
        else:
            self.observation_space = self.single_observation_space = env.observation_space
            self.action_space = self.single_action_space = env.action_space
            self._autoreset = AutoresetMode.DISABLED
        self._spaces = spaces if spaces and spaces.masked else None
        self._latest: tuple[Any, Any] = None, {}  # observation and info

    def random_action(self) -> Any:
        """One that the action mask allows, if there is a mask."""
        if self._spaces is None:
            return self.action_space.sample()
        observations, rng = self._spaces.observations, self.action_space.np_random
        assert isinstance(observations, PackedObservations)
        rows = Packer(observations, self.envs if self.native else None)(*self._latest)
        drawn = random_allowed_actions(self._spaces, rows.reshape(self.envs, -1), rng)
        return drawn if self.native else drawn[0]

    def reset(self, seed: int) -> Any:
        self._latest = self._env.reset(seed=seed)
        return _observation(self._latest)

    def step(self, action: Any) -> Step:
        returned = self._env.step(action)
        if not isinstance(returned, tuple | list) or len(returned) != 5:
            raise Mismatch(
                "step() must return (obs, reward, terminated, truncated, info); the old Gym API's "
                "single `done` will not do"
            )
        self._latest = returned[0], returned[4]
        return Step(*returned[:4])

    def require_final_obs(self, step: Step) -> None:
        ended = self._autoreset is AutoresetMode.SAME_STEP and np.any(step.done)
        if ended and "final_obs" not in (self._latest[1] or {}):
            raise Mismatch(
                'under same-step autoreset, info["final_obs"] must hold the last observation of '
                "each episode that ends"
            )

    def needs_reset(self, step: Step) -> bool:
        return self._autoreset is AutoresetMode.DISABLED and bool(np.any(step.done))

    def reset_after(self, step: Step) -> Any:
        options = {"options": {"reset_mask": np.asarray(step.done)}} if self.native else {}
        self._latest = self._env.reset(**options)
        return _observation(self._latest)

    def close(self) -> None:
        self._env.close()


def _observation(returned: Any) -> Any:
    if not (
        isinstance(returned, tuple | list) and len(returned) == 2 and isinstance(returned[1], dict)
    ):
        raise Mismatch("reset() must return (obs, info), where info is a dict")
    return returned[0]
