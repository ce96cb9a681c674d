"""A trained policy as an .npz file that holds numbers and text, and never code."""

import json
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, fields, is_dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from rollbench.actors.envs.nested_actions import nested
from rollbench.actors.envs.packing import packer
from rollbench.algorithms.registry import ALGORITHMS
from rollbench.core.errors import BadInput
from rollbench.core.memory import Memory
from rollbench.core.policy import EncoderSpec, PolicySpec
from rollbench.core.spaces import (
    MASK,
    BoxActions,
    DiscreteActions,
    MultiDiscreteActions,
    NestedActions,
    Observations,
    PackedObservations,
    Part,
    Spaces,
)
from rollbench.core.user_code import UserCode
from rollbench.core.weights import Weights

FORMAT_VERSION = 1


@dataclass(frozen=True)
class _StoredSpec:
    algo: str
    spaces: Spaces
    hidden: tuple[int, ...]
    encoder: EncoderSpec | None
    memory: Memory | None = None


# Records and fields that the format calls by other names.
_STORED_NAMES = {
    "UserCode": "NetworkSource",
    "_StoredSpec": "PolicySpec",
    "EncoderSpec": "TorsoSpec",
    "encoder": "torso",
}
_OWN_NAMES = {stored: own for own, stored in _STORED_NAMES.items()}
_RECORDS = {
    record.__name__: record
    for record in (
        *(_StoredSpec, EncoderSpec, Memory, UserCode, Spaces),
        *(Observations, PackedObservations, Part),
        *(DiscreteActions, MultiDiscreteActions, BoxActions, NestedActions),
    )
}


def save_policy(file: BinaryIO, spec: PolicySpec, weights: Weights) -> None:
    if spec.encoder and (source := spec.encoder.source):  # its name alone is kept, for messages
        named = UserCode(Path(source.file).name, source.name)
        spec = replace(spec, encoder=replace(spec.encoder, source=named))
    stored = _StoredSpec(spec.algo, spec.spaces, spec.hidden, spec.encoder, spec.memory)
    description = json.dumps(_plain(stored))
    np.savez(file, format_version=FORMAT_VERSION, spec=description, weights=weights.flat)


class LoadedPolicy:
    """A function from one observation of the env to the policy's deterministic action."""

    def __init__(self, spec: PolicySpec, weights: Weights) -> None:
        self._policy = spec.build(1, 1)
        self._policy.load(weights)
        space = spec.spaces.observations
        self._pack = packer(space)
        self._nest = spec.spaces.nest
        self._needs_info = space.parts[-1].kind == "info"
        self.reset()

    def reset(self) -> None:
        """Call this as an episode starts. It clears a recurrent policy's memory."""
        self._starts = np.ones(1, bool)

    def __call__(self, obs: Any, info: Mapping[str, Any] | None = None) -> Any:
        if self._needs_info and info is None:
            raise BadInput(f"this policy reads info[{MASK!r}]: call it as policy(obs, info)")
        action = self._policy.act(self._pack(obs, info)[None], self._starts, 0)[0]
        self._starts[:] = False
        return nested(self._nest, action)


def load_policy(path: str | PathLike[str], network: str | None = None) -> LoadedPolicy:
    """`network` is the run's `--network`, if it had one: the file cannot name code to run."""
    return LoadedPolicy(*read_policy(path, network))


def read_policy(path: str | PathLike[str], network: str | None) -> tuple[PolicySpec, Weights]:
    spec, weights = _read(path)
    saved = spec.encoder
    if saved is None or saved.source is None:
        if network is not None:
            raise BadInput(f"{path} holds a built-in network, so load it without `network`")
        return spec, weights
    if network is None:
        raise BadInput(
            f"{path} holds the weights of a network of your own. Say where its code is, as in "
            f"load_policy(path, network={str(saved.source)!r}), or with export's --network."
        )
    from rollbench.core.encoder_check import check_encoder  # imports torch

    encoder = check_encoder(UserCode.resolve(network, "--network"), spec.spaces.observations.parts)
    if (encoder.size, encoder.features) != (saved.size, saved.features):
        raise BadInput(
            f"{network} has {encoder.size:,} numbers and {encoder.features} features, but {path} "
            f"was trained with {saved.size:,} and {saved.features}"
        )
    return replace(spec, encoder=encoder), weights


def _read(path: str | PathLike[str]) -> tuple[PolicySpec, Weights]:
    try:
        with np.load(path, allow_pickle=False) as file:
            version = int(file["format_version"])
            if version > FORMAT_VERSION:
                raise BadInput(
                    f"{path} has format version {version}, and this rollbench reads up to "
                    f"{FORMAT_VERSION}. Upgrade rollbench."
                )
            stored, flat = _rebuilt(json.loads(str(file["spec"]))), file["weights"]
        kind = ALGORITHMS[stored.algo].policy
        spec = kind(stored.spaces, stored.hidden, stored.encoder, memory=stored.memory)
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
        entries = {
            _STORED_NAMES.get(field.name, field.name): _plain(getattr(value, field.name))
            for field in fields(value)
        }
        name = type(value).__name__
        return {"record": _STORED_NAMES.get(name, name), **entries}
    return [_plain(item) for item in value] if isinstance(value, tuple) else value


def _rebuilt(value: Any) -> Any:
    if isinstance(value, dict):
        name: str = value.pop("record")
        entries = {_OWN_NAMES.get(key, str(key)): _rebuilt(entry) for key, entry in value.items()}
        return _RECORDS[_OWN_NAMES.get(name, name)](**entries)
    return tuple(map(_rebuilt, value)) if isinstance(value, list) else value
