"""An algorithm's modules, optimizers and tensors as plain arrays, so that nothing is pickled."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rollbench.core.spaces import Array


def save_state(*owners: object) -> dict[str, Array]:
    arrays: dict[str, Array] = {}

    def plain(value: Any) -> Any:
        if isinstance(value, Tensor):
            arrays[name := f"tensor_{len(arrays)}"] = value.detach().cpu().numpy().copy()
            return {"tensor": name}
        if isinstance(value, Mapping):  # an optimizer's keys are numbers, and JSON's are not
            return {"items": [[key, plain(item)] for key, item in value.items()]}
        return list(map(plain, value)) if isinstance(value, list | tuple) else value

    parts = {n: p if isinstance(p, Tensor) else p.state_dict() for n, p in _parts(owners)}
    return {"structure": np.array(json.dumps(plain(parts))), **arrays}


def restore_state(arrays: Mapping[str, Array], *owners: object) -> None:
    def rebuilt(value: Any) -> Any:
        if isinstance(value, dict) and "tensor" in value:
            return torch.tensor(arrays[value["tensor"]])
        if isinstance(value, dict):
            return {key: rebuilt(item) for key, item in value["items"]}
        return list(map(rebuilt, value)) if isinstance(value, list) else value

    saved = rebuilt(json.loads(str(arrays["structure"])))
    for name, part in _parts(owners):
        if isinstance(part, Tensor):
            part.data.copy_(saved[name])
        else:
            part.load_state_dict(saved[name])


def _parts(owners: Sequence[object]) -> Iterator[tuple[str, Any]]:
    """Each owner and each of its attributes that is a tensor or has a `state_dict`."""
    for index, owner in enumerate(owners):
        for name, part in {"": owner, **vars(owner)}.items():
            if isinstance(part, Tensor) or hasattr(part, "state_dict"):
                yield f"{index}.{name}", part
