"""The interface for taking many steps on a simulator's own device, with no copy between steps."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import reduce
from operator import getitem
from typing import Any, NamedTuple

from rollbench.actors.policies.network import NetworkPolicy
from rollbench.core.data.rollout import Bools
from rollbench.core.data.spaces import Array, Floats, Part
from rollbench.core.errors import Misfit


class DeviceSteps(NamedTuple):
    """Consecutive steps of a batch of envs, copied to the host as `[steps, envs, ...]` arrays."""

    obs: list[Array]  # each part of the observation after the step and any reset, flattened
    final_obs: list[Array]  # the same before the reset, with one row for each episode that ended
    rewards: Floats  # a game has a further axis for its players
    terminated: Bools
    done: Bools
    movers: Array | None  # in a game, the player whose turn comes after the step
    outputs: Floats
    actions: Array
    inference_share: float  # the policy's share of the time that the steps took


class DeviceLoop(ABC):
    """Runs the policy and the simulator in turn on the device."""

    @abstractmethod
    def run(self, policy: NetworkPolicy, rows: range, first_obs: Array) -> DeviceSteps:
        """Take a step with the policy's noise for each of `rows`, and wait for the device.

        `first_obs` holds the envs' current observations, in their stored form.
        """

    @abstractmethod
    def memory(self) -> int:
        """Return the bytes of device memory that the envs and a rollout need."""


def flat_parts(parts: Sequence[Part], obs: Any, envs: int) -> list[Any]:
    """Return each part of a batch of observations as `[envs, size]`, or raise `Misfit`.

    Only shapes are read, so this never waits for the device.
    """
    flat = []
    for part in parts:
        try:
            value = reduce(getitem, part.path, obs)
        except (LookupError, TypeError):
            raise Misfit(f"the {part.title} is missing") from None
        flat.append(shaped(value, (envs, *part.shape), part.title).reshape(envs, -1))
    return flat


def shaped(value: Any, shape: tuple[int, ...], name: str) -> Any:
    """Return a device array in this shape, or raise `Misfit`. Only axes of length 1 may differ."""
    if not hasattr(value, "shape"):
        raise Misfit(f"the {name} is a {type(value).__name__}, not a tensor")
    if value.shape == shape:
        return value
    if [n for n in value.shape if n != 1] != [n for n in shape if n != 1]:
        raise Misfit(f"the {name} has the shape {tuple(value.shape)}, and should have {shape}")
    return value.reshape(shape)
