"""The public Python API. docs/python.md describes it; every other module is internal."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rollbench.analysis.comparison import compare
    from rollbench.bench.measuring.running import measure
    from rollbench.bench.paired.running import ab
    from rollbench.bench.planning import plan
    from rollbench.bench.sweeping import sweep
    from rollbench.bench.training import train
    from rollbench.bench.tuning.running import tune
    from rollbench.core.errors import BadInput, RunFailed
    from rollbench.core.learning_options import AlgorithmOptions
    from rollbench.learner.custom.batch import Batch
    from rollbench.learner.custom.network import PolicyNetwork
    from rollbench.report.rendering import render
    from rollbench.results.policy_file import load_policy
    from rollbench.results.store import load

__all__ = [
    "AlgorithmOptions",
    "BadInput",
    "Batch",
    "PolicyNetwork",
    "RunFailed",
    "ab",
    "compare",
    "load",
    "load_policy",
    "measure",
    "plan",
    "render",
    "sweep",
    "train",
    "tune",
]

_HOMES = {
    "AlgorithmOptions": "core.learning_options",
    "Batch": "learner.custom.batch",
    "PolicyNetwork": "learner.custom.network",
    "BadInput": "core.errors",
    "RunFailed": "core.errors",
    "ab": "bench.paired.running",
    "compare": "analysis.comparison",
    "load": "results.store",
    "load_policy": "results.policy_file",
    "measure": "bench.measuring.running",
    "plan": "bench.planning",
    "render": "report.rendering",
    "sweep": "bench.sweeping",
    "train": "bench.training",
    "tune": "bench.tuning.running",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that reading a result does not load Gymnasium."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"rollbench.{_HOMES[name]}"), name)
