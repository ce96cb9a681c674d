"""A training run's checkpoint.npz and policy.npz. Neither holds a pickle."""

import io
import os
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from rollbench.core.checkpoint import Checkpoint, Counters
from rollbench.core.errors import BadInput
from rollbench.core.policy import PolicySpec
from rollbench.core.weights import Weights
from rollbench.results import atomic
from rollbench.results.policy_file import save_policy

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
    return _read(folder / CHECKPOINT) if (folder / CHECKPOINT).exists() else None


def to_start_from(path: str, spec: PolicySpec) -> Checkpoint:
    """The checkpoint that --checkpoint names, which must hold this policy."""
    file = Path(path).expanduser()
    if file.name == POLICY:
        raise BadInput(f"--checkpoint needs the {CHECKPOINT} beside {POLICY}, or their folder")
    checkpoint = _read(file / CHECKPOINT if os.path.isdir(file) else file)  # noqa: PTH112
    if (held := str(checkpoint.learner.get("networks"))) != spec.summary:
        raise BadInput(
            f"--checkpoint holds {held}, but this sweep trains {spec.summary}. "
            "Give it the env, --algo, --hidden and --network of that training run."
        )
    return checkpoint


def _read(file: Path) -> Checkpoint:
    try:
        with file.open("rb") as stream, np.load(stream, allow_pickle=False) as arrays:
            if (version := int(arrays["format_version"])) > FORMAT_VERSION:
                raise ValueError(f"its format {version} is newer than this rollbench reads")
            counters = _COUNTERS.validate_json(str(arrays["counters"]))
            names = [name for name in arrays if name.startswith(_LEARNER)]
            learner = {name.removeprefix(_LEARNER): arrays[name] for name in names}
            return Checkpoint(counters, learner, Weights(counters.updates, arrays["weights"]))
    except (OSError, EOFError, KeyError, TypeError, ValueError, zipfile.BadZipFile) as error:
        raise BadInput(f"cannot read the checkpoint {file}: {error}") from None
