"""What the simulators that are optional installs have in common."""

import importlib
from types import ModuleType
from typing import Any

import numpy as np

from rollbench.core.errors import BadInput


def require(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise BadInput(
            f"this environment needs the {extra} extra ({error}): "
            f'run pip install ".[{extra}]" in a clone of rollbench'
        ) from None


def separate_seeds(seed: int, count: int) -> Any:
    """ALE and EnvPool would use seed + i, which lets two actors' ranges overlap."""
    return (np.random.SeedSequence(seed).generate_state(count) >> 1).astype(np.int64)
