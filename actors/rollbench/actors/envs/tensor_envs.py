"""The base class of the vector envs that wrap a simulator written in JAX or torch."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Literal

import gymnasium as gym

TensorLibrary = Literal["jax", "torch"]

MOVERS = "movers"
"""The key in `info` of the player whose turn it is in each game of a batch."""


class TensorEnvs(gym.vector.VectorEnv[Any, Any, Any], ABC):
    """A batch of envs whose data is on a device.

    `reset` and `step` copy the data to NumPy, so everything that steps a vector env can step this
    one. Rollouts bypass those two methods where they can, and leave the data on the device.
    """

    library: ClassVar[TensorLibrary]
    adapted_env: Any  # the library's or the user's own env
    players: int = 1  # if there are several, they take turns

    @property
    @abstractmethod
    def device_kind(self) -> str:
        """The kind of device that the simulator runs on, such as `cpu` or `cuda`."""

    def compile_step(self) -> None:
        """Do any compiling that the first `step` would do. Call this after `reset`."""
