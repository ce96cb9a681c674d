"""Atari games, through ale-py."""

from dataclasses import dataclass
from typing import Any

import gymnasium as gym

from rollbench.actors.envs.adapter import Adapter, Env, VectorEnv, require, separate_seeds

_FRAME_SKIP = 4


@dataclass(frozen=True)
class Atari(Adapter):
    """`ALE/Game-v5` as stacks of four 84×84 grey frames, skipping four. Rewards are the score's."""

    name: str

    has_plain = True

    def frames_per_sample(self, kwargs: dict[str, Any]) -> int:
        return int(kwargs.get("frameskip", _FRAME_SKIP))

    def make(self, kwargs: dict[str, Any]) -> Env:
        require("ale_py", "atari")
        require("cv2", "atari").setNumThreads(1)
        env = gym.make(self.name, **{"disable_env_checker": True, **kwargs, "frameskip": 1})
        env = gym.wrappers.AtariPreprocessing(env, frame_skip=self.frames_per_sample(kwargs))
        return gym.wrappers.FrameStackObservation(env, 4)

    def make_native(self, count: int, kwargs: dict[str, Any]) -> VectorEnv:
        require("ale_py", "atari")
        # Left alone, it would start a thread for every core of the machine, in every actor.
        # It would also clip rewards and press FIRE after each reset, which `make` does not.
        options = {"num_threads": 1, "reward_clipping": False, "use_fire_reset": False, **kwargs}
        return _SeededApart(gym.make_vec(self.name, count, "vector_entry_point", **options))


class _SeededApart(gym.vector.VectorWrapper):
    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        each = None if seed is None else separate_seeds(seed, self.num_envs)
        return self.env.reset(seed=each, options=options)
