"""All that the engine knows of an algorithm."""

import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from rollbench.core.metrics.device import Compute
from rollbench.core.models.policy import PolicySpec
from rollbench.core.options.learning import AlgorithmOptions
from rollbench.learner.interface import Learner
from rollbench.replay.table import Table


@dataclass(frozen=True)
class Algorithm:
    name: str  # as --algo takes it
    options: type[AlgorithmOptions]  # each field becomes a flag
    acting_options: type[AlgorithmOptions]  # those of them that its policy and its table read
    defaults: Mapping[str, Any]  # where they differ from those that the options declare
    policy: type[PolicySpec]  # how actors act, and which extra columns they record
    table: type[Table]
    # From the policy, the options, the device and a seed. Only this call may import torch.
    learner: Callable[[PolicySpec, Any, Compute, int], Learner]
    # Defaults for a turn-based game whose players compete, where they differ from the usual ones.
    self_play_defaults: Mapping[str, Any] = field(default_factory=dict)


def on_engine(update: str, *arguments: Any) -> Learner:
    """A learner that runs the `Update` with this name, "module:Class", on a CPU or a GPU."""
    from rollbench.learner.compute.build import build_learner

    return build_learner(pkgutil.resolve_name(update), *arguments)
