"""The public Python API. docs/running.md describes it; every other module is internal."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rollbench.analysis.compare.comparison import compare
    from rollbench.bench.commands.ab.ab import ab
    from rollbench.bench.commands.measure.measure import measure
    from rollbench.bench.commands.plan import plan
    from rollbench.bench.commands.sweep import sweep
    from rollbench.bench.commands.train import train
    from rollbench.bench.commands.tune.tune import tune
    from rollbench.core.errors import BadInput, RunFailed
    from rollbench.core.options.learning import AlgorithmOptions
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

_DEFINED_IN = {
    "AlgorithmOptions": "core.options.learning",
    "Batch": "learner.custom.batch",
    "PolicyNetwork": "learner.custom.network",
    "BadInput": "core.errors",
    "RunFailed": "core.errors",
    "ab": "bench.commands.ab.ab",
    "compare": "analysis.compare.comparison",
    "load": "results.store",
    "load_policy": "results.policy_file",
    "measure": "bench.commands.measure.measure",
    "plan": "bench.commands.plan",
    "render": "report.rendering",
    "sweep": "bench.commands.sweep",
    "train": "bench.commands.train",
    "tune": "bench.commands.tune.tune",
}


def __getattr__(name: str) -> Any:
    """Import a public name on first use, so that reading a result does not load Gymnasium."""
    if name not in _DEFINED_IN:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"rollbench.{_DEFINED_IN[name]}"), name)
