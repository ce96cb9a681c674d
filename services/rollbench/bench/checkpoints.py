"""A training run's checkpoint.npz and policy.npz. Neither holds a pickle."""

import io
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from rollbench.actors.export import save_policy
from rollbench.bench import atomic
from rollbench.core.checkpoint import Checkpoint, Counters
from rollbench.core.errors import BadInput
from rollbench.core.weights import PolicySpec, Weights

FORMAT_VERSION = 1
CHECKPOINT, POLICY = "checkpoint.npz", "policy.npz"

_LEARNER = "learner."
_COUNTERS = TypeAdapter(Counters)


def save(checkpoint: Checkpoint, spec: PolicySpec, folder: Path) -> None:
    arrays: dict[str, Any] = {_LEARNER + name: each for name, each in checkpoint.learner.items()}
    state, policy = io.BytesIO(), io.BytesIO()
    np.savez(
        state,
        format_version=FORMAT_VERSION,
        counters=_COUNTERS.dump_json(checkpoint.counters).decode(),
        weights=checkpoint.weights.flat,
        **arrays,
    )
    save_policy(policy, spec, checkpoint.weights)
    atomic.write_bytes(folder / CHECKPOINT, state.getvalue())
    atomic.write_bytes(folder / POLICY, policy.getvalue())


def load(folder: Path) -> Checkpoint | None:
    file = folder / CHECKPOINT
    if not file.exists():
        return None
    try:
        with file.open("rb") as stream, np.load(stream, allow_pickle=False) as arrays:
            if (version := int(arrays["format_version"])) > FORMAT_VERSION:
                raise ValueError(f"its format {version} is newer than this rollbench reads")
            counters = _COUNTERS.validate_json(str(arrays["counters"]))
            names = [name for name in arrays if name.startswith(_LEARNER)]
            learner = {name.removeprefix(_LEARNER): arrays[name] for name in names}
            return Checkpoint(counters, learner, Weights(counters.updates, arrays["weights"]))
    except (OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile) as error:
        raise BadInput(f"cannot read the checkpoint {file}: {error}") from None
