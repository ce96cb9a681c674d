"""The env under examination, plain or batched, behind one way of stepping it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from rollbench.actors.source import EnvSource
from rollbench.bench.checking.structure import Mismatch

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

    def __init__(self, source: EnvSource, native: bool) -> None:
        self._env: Any = source.make_native(NATIVE_ENVS) if native else source.make()
        env = self._env
        self.native = native
        self.envs = NATIVE_ENVS if native else 1
        self.observation_space, self.action_space = env.observation_space, env.action_space
        self.single_observation_space = getattr(
            env, "single_observation_space", env.observation_space
        )
        self.single_action_space = getattr(env, "single_action_space", env.action_space)
        mode = getattr(env, "autoreset_mode", None) or env.metadata.get("autoreset_mode")
        self._resets_itself = native and (
            AutoresetMode(mode or AutoresetMode.NEXT_STEP) is not AutoresetMode.DISABLED
        )

    def reset(self, seed: int) -> Any:
        return _observation(self._env.reset(seed=seed))

    def step(self, action: Any) -> Step:
        returned = self._env.step(action)
        if not isinstance(returned, tuple | list) or len(returned) != 5:
            raise Mismatch(
                "step() must return (obs, reward, terminated, truncated, info); the old Gym API's "
                "single `done` will not do"
            )
        return Step(*returned[:4])

    def needs_reset(self, step: Step) -> bool:
        return not self._resets_itself and bool(np.any(step.done))

    def reset_after(self, step: Step) -> Any:
        options = {"options": {"reset_mask": np.asarray(step.done)}} if self.native else {}
        return _observation(self._env.reset(**options))

    def close(self) -> None:
        self._env.close()


def _observation(returned: Any) -> Any:
    if not (
        isinstance(returned, tuple | list) and len(returned) == 2 and isinstance(returned[1], dict)
    ):
        raise Mismatch("reset() must return (obs, info), where info is a dict")
    return returned[0]
