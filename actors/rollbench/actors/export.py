"""A trained policy as an .npz file that holds numbers and text, and never code."""

import json
import zipfile
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from os import PathLike
from typing import Any, BinaryIO

import numpy as np

from rollbench.actors.policy import Policy
from rollbench.core.errors import BadInput
from rollbench.core.spaces import BoxActions, DiscreteActions, Observations, Spaces
from rollbench.core.weights import PolicySpec, Weights

FORMAT_VERSION = 1
_RECORDS = {
    record.__name__: record
    for record in (PolicySpec, Spaces, Observations, DiscreteActions, BoxActions)
}


def save_policy(file: BinaryIO, spec: PolicySpec, weights: Weights) -> None:
    description = json.dumps(_plain(spec))
    np.savez(file, format_version=FORMAT_VERSION, spec=description, weights=weights.flat)


def load_policy(path: str | PathLike[str], network: str | None = None) -> Callable[[Any], Any]:
    """A function from one observation of the env to the policy's deterministic action."""
    spec, weights = _read(path)
    policy = Policy(spec, 1, 1)
    policy.load(weights)
    return lambda obs: policy.act(np.asarray(obs)[None], 0)[0]


def _read(path: str | PathLike[str]) -> tuple[PolicySpec, Weights]:
    try:
        with np.load(path, allow_pickle=False) as file:
            version = int(file["format_version"])
            if version > FORMAT_VERSION:
                raise BadInput(
                    f"{path} has format version {version}, and this rollbench reads up to "
                    f"{FORMAT_VERSION}. Upgrade rollbench."
                )
            spec, flat = _rebuilt(json.loads(str(file["spec"]))), file["weights"]
        if flat.shape != (spec.size,):
            raise ValueError("its weights do not fit its description")
    except BadInput:
        raise
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror or error}") from None
    except (ValueError, KeyError, TypeError, AttributeError, EOFError, zipfile.BadZipFile) as error:
        raise BadInput(f"{path} is not a whole rollbench policy file") from error
    return spec, Weights(0, flat)


def _plain(value: Any) -> Any:
    if is_dataclass(value):
        entries = {field.name: _plain(getattr(value, field.name)) for field in fields(value)}
        return {"record": type(value).__name__, **entries}
    return [_plain(item) for item in value] if isinstance(value, tuple) else value


def _rebuilt(value: Any) -> Any:
    if isinstance(value, dict):
        record = _RECORDS[value.pop("record")]
        return record(**{name: _rebuilt(entry) for name, entry in value.items()})
    return tuple(map(_rebuilt, value)) if isinstance(value, list) else value
