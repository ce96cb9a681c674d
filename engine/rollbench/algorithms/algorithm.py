"""Describes an algorithm to the engine: its options, policy, replay table and learner."""

import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from rollbench.core.metrics.device import Compute
from rollbench.core.models.policy import PolicySpec
from rollbench.core.options.learning import AlgorithmOptions
from rollbench.learner.interface import Learner
from rollbench.replay.shards.interface import Sharding
from rollbench.replay.table import Table


@dataclass(frozen=True)
class Algorithm:
    name: str  # the value of --algo
    options: type[AlgorithmOptions]  # each field becomes a flag
    acting_options: type[AlgorithmOptions]  # the options that the policy and the table read
    defaults: Mapping[str, Any]  # replaces the declared defaults of these settings
    policy: type[PolicySpec]  # how actors act, and which extra columns they record
    table: type[Table]
    sharding: Sharding  # does the table's work when the replay has several shards
    # Builds the learner from the policy, options, device and seed. Only this may import torch.
    learner: Callable[[PolicySpec, Any, Compute, int], Learner]
    # Replaces the defaults of these settings in a turn-based game whose players compete.
    self_play_defaults: Mapping[str, Any] = field(default_factory=dict)


def learner_for_update(update: str, *arguments: Any) -> Learner:
    """Build a learner that runs an algorithm's `Update` class, named as "module:Class".

    The class is passed by name so that torch is imported only when a learner is built.
    """
    from rollbench.learner.compute.build import build_learner

    return build_learner(pkgutil.resolve_name(update), *arguments)
