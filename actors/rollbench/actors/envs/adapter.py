"""The interface for creating envs from one source, such as Gymnasium's registry or EnvPool."""

import importlib
import shlex
from types import ModuleType
from typing import Any, ClassVar, Protocol

import gymnasium as gym
import numpy as np

from rollbench.core.errors import BadInput

Env = gym.Env[Any, Any]
VectorEnv = gym.vector.VectorEnv

# These are the packages of the optional extras in pyproject.toml. A test compares the two.
EXTRA_PACKAGES = {
    "atari": ("ale-py>=0.12.1", "opencv-python-headless>=4.11"),
    "brax": ("brax>=0.14.2", "mujoco<4", "mujoco-mjx<4"),
    "envpool": ("envpool>=1.2.5",),
    "gymnax": ("gymnax>=0.0.9", "six>=1.17"),
    "jumanji": ("dm-tree>=0.1.8", "jumanji>=1.1.2"),
    "luxai": ("luxai-s3>=0.2.1", "six>=1.17"),
    "mujoco": ("imageio>=2.37", "mujoco>=3.3.0"),
    "pgx": ("pgx>=2.6.0",),
}


class Adapter(Protocol):
    """Creates one kind of env from the user's --env-kwargs.

    The env may use any API that `apis.adopt` recognises.
    """

    # True if a source that has a vector env can also create a single env.
    has_plain: ClassVar[bool] = False

    @property
    def has_native(self) -> bool:
        """Return whether this source provides its own vector env with a chosen number of copies."""
        return True

    @property
    def takes_device(self) -> bool:
        """Return whether the env has a `device` argument, which --env-device then fills in."""
        return False

    def make(self, kwargs: dict[str, Any]) -> object:
        """Create one env."""

    def make_native(self, count: int, kwargs: dict[str, Any]) -> object:
        """Create the source's own vector env, with `count` copies."""

    def frames_per_sample(self, kwargs: dict[str, Any]) -> int:
        """Return the number of emulator frames in one env step, which is Atari's frame skip."""
        return 1


def require(module: str, extra: str) -> ModuleType:
    """Import an optional simulator package, or raise `BadInput` with the command to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise BadInput(
            f"this env needs packages that are not installed ({error}). "
            f"Install them with: pip install {shlex.join(EXTRA_PACKAGES[extra])}"
        ) from None


def separate_seeds(seed: int, count: int) -> Any:
    """Derive `count` independent seeds from one seed, one for each copy of a vector env.

    ALE and EnvPool would otherwise use seed + i, so that two actors could get the same seeds.
    """
    return (np.random.SeedSequence(seed).generate_state(count) >> 1).astype(np.int64)
