"""Saves and restores a user's modules, optimizers and tensors as plain arrays, without pickle."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rollbench.core.data.spaces import Array


def save_state(owners: Mapping[str, object]) -> dict[str, Array]:
    arrays: dict[str, Array] = {}

    def plain(value: Any) -> Any:
        if isinstance(value, Tensor | np.ndarray):
            array = value.detach().cpu().numpy() if isinstance(value, Tensor) else value
            arrays[name := f"array_{len(arrays)}"] = array.copy()
            return {"tensor" if isinstance(value, Tensor) else "array": name}
        # Stored as pairs, because JSON would turn an optimizer's integer keys into strings.
        if isinstance(value, Mapping):
            return {"items": [[key, plain(item)] for key, item in value.items()]}
        if isinstance(value, list | tuple):
            return list(map(plain, value))
        return value.item() if isinstance(value, np.generic) else value

    parts = {n: p if isinstance(p, Tensor) else p.state_dict() for n, p in _parts(owners).items()}
    return {"structure": np.array(json.dumps(plain(parts))), **arrays}


def restore_state(owners: Mapping[str, object], arrays: Mapping[str, Array]) -> None:
    def rebuilt(value: Any) -> Any:
        match value:
            case {"tensor": name}:
                return torch.tensor(arrays[name])
            case {"array": name}:
                return arrays[name]
            case {"items": items}:
                return {key: rebuilt(item) for key, item in items}
        return list(map(rebuilt, value)) if isinstance(value, list) else value

    if "structure" not in arrays:
        raise ValueError("it was saved by a built-in algorithm")
    saved, parts = rebuilt(json.loads(str(arrays["structure"]))), _parts(owners)
    if mismatched := sorted(saved.keys() ^ parts.keys()):
        raise ValueError(
            f"{', '.join(mismatched)} is in only one of the checkpoint and the new algorithm "
            "object. Create every module, optimizer and tensor attribute in __init__."
        )
    for name, part in parts.items():
        if isinstance(part, Tensor):
            part.data.copy_(saved[name])
        else:
            part.load_state_dict(saved[name])


def _parts(owners: Mapping[str, object]) -> dict[str, Any]:
    """Find the tensors, and the objects with a `state_dict`, in the owners and their attributes."""
    parts = {}

    def visit(name: str, value: Any) -> None:
        if isinstance(value, Tensor) or (
            hasattr(value, "state_dict") and not isinstance(value, type)
        ):
            parts[name] = value
        elif isinstance(value, dict | list | tuple):
            for key, item in value.items() if isinstance(value, dict) else enumerate(value):
                visit(f"{name}.{key}", item)

    for name, owner in owners.items():
        visit(name, getattr(owner, "__dict__", owner))
    return parts
