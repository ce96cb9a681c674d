"""Creates Atari envs with ale-py."""

from dataclasses import dataclass
from typing import Any

import gymnasium as gym

from rollbench.actors.envs.adapter import Adapter, Env, VectorEnv, require, separate_seeds

_FRAME_SKIP = 4


@dataclass(frozen=True)
class Atari(Adapter):
    """Creates an `ALE/Game-v5` env with the standard preprocessing.

    An observation is a stack of four 84×84 greyscale frames, and the frame skip is four. Rewards
    are not clipped.
    """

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
        # By default ale-py starts a thread for every core of the machine, in every actor.
        # It also clips rewards and presses FIRE after each reset, which `make` does not do.
        options = {"num_threads": 1, "reward_clipping": False, "use_fire_reset": False, **kwargs}
        return _IndependentlySeeded(gym.make_vec(self.name, count, "vector_entry_point", **options))


class _IndependentlySeeded(gym.vector.VectorWrapper):
    """Gives each copy of a vector env an independent seed, instead of consecutive seeds."""

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        each = None if seed is None else separate_seeds(seed, self.num_envs)
        return self.env.reset(seed=each, options=options)
