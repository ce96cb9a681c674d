"""The public Python API. docs/python.md describes it; every other module is internal."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rollbench.actors.export import load_policy
    from rollbench.bench.comparison import compare
    from rollbench.bench.rendering import render
    from rollbench.bench.store import load
    from rollbench.bench.sweeping import sweep
    from rollbench.bench.training import train
    from rollbench.core.errors import BadInput, RunFailed

__all__ = ["BadInput", "RunFailed", "compare", "load", "load_policy", "render", "sweep", "train"]

_HOMES = {
    "BadInput": "core.errors",
    "RunFailed": "core.errors",
    "compare": "bench.comparison",
    "load": "bench.store",
    "load_policy": "actors.export",
    "render": "bench.rendering",
    "sweep": "bench.sweeping",
    "train": "bench.training",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that reading a result does not load Gymnasium."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"rollbench.{_HOMES[name]}"), name)
