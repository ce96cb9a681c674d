"""Chooses the default sizes for a tensor simulator, which scales by its envs and not by actors."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from rollbench.actors.envs.environment import Environment
from rollbench.config.settings import Settings

MOST_ENVS = 65_536

_SIZES = frozenset({"actors", "envs_per_actor"})
_SWEPT_COUNTS = 5
_FEWEST_FOR_TRAINING = 8


class OpenSizes(NamedTuple):
    """The sizes that the user left to rollbench, and the limits on choosing them."""

    names: frozenset[str]
    several: bool = False  # whether to choose a list of env counts, for a sweep
    most_envs: int = MOST_ENVS  # over all actors
    earlier: Mapping[str, Any] = {}  # the config of a resumed run, which keeps its sizes

    @classmethod
    def of(cls, settings: Settings) -> "OpenSizes":
        return cls(_SIZES - settings.model_fields_set)

    @classmethod
    def of_options(cls, options: Mapping[str, Any]) -> "OpenSizes":
        return cls(frozenset(name for name in _SIZES if options.get(name) is None))

    def chosen(
        self, settings: Settings, env: Environment, fits: Callable[[Mapping[str, int]], bool]
    ) -> Settings:
        """Fill in the open sizes. `fits` says whether a point of some sizes can run."""
        if "actors" in self.names:
            settings = settings.overridden({"actors": self.earlier.get("actors") or 1})
        if "envs_per_actor" not in self.names or env.fixed_envs:
            return settings
        counts = self.earlier.get("envs_per_actor") or self._counts(settings, fits)
        return settings.overridden({"envs_per_actor": counts})

    def _counts(self, settings: Settings, fits: Callable[[Mapping[str, int]], bool]) -> list[int]:
        actors = max(settings.actors)
        most = _most_envs(settings, actors) if self.several else usual_envs(settings, actors)
        envs = _power_of_two_within(min(most, self.most_envs / actors))
        while envs > 1 and not fits({"actors": actors, "envs_per_actor": envs}):
            envs //= 2
        halvings = range(_SWEPT_COUNTS if self.several else 1)
        return sorted({max(1, envs >> each) for each in halvings})


def usual_envs(settings: Settings, actors: int) -> int:
    """Return the default number of envs per actor for training on a tensor simulator.

    It is a power of two, chosen so that one rollout from every env is about one update's samples.
    """
    demand = settings.algorithm_options.demand
    length = settings.rollout_length or 2 * demand.shortest_rollout
    filling = _power_of_two_within(demand.samples_per_update / (actors * length))
    return max(_FEWEST_FOR_TRAINING, filling)


def _most_envs(settings: Settings, actors: int) -> float:
    """Return the most envs for each actor that leave the learning problem as it is.

    One rollout from every env must fit within an on-policy algorithm's lag bound. An off-policy
    algorithm has no such bound, so there it must not exceed the pre-fill.
    """
    demand = settings.algorithm_options.demand
    samples = demand.outstanding_limit
    if math.isinf(samples):
        samples = max(demand.prefill, demand.samples_per_update)
    return samples / (actors * (settings.rollout_length or demand.shortest_rollout))


def _power_of_two_within(limit: float) -> int:
    return 1 << max(0, int(limit).bit_length() - 1)
