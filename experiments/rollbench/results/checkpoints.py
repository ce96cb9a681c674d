"""Saves and loads a training run's checkpoint.npz, which holds only arrays and no pickle."""

import io
import os
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from rollbench.actors.envs.environment import Environment
from rollbench.core.data.checkpoint import Checkpoint, Counters
from rollbench.core.data.spaces import Array, Spaces
from rollbench.core.data.weights import Weights
from rollbench.core.errors import BadInput
from rollbench.core.models.policy import PolicySpec
from rollbench.results import atomic, migrations
from rollbench.results.policy_file import POLICY, save_policy

FORMAT_VERSION = 2
CHECKPOINT = "checkpoint.npz"

_LEARNER, _TABLE = "learner.", "table."
_UNREADABLE = OSError, EOFError, KeyError, TypeError, ValueError, zipfile.BadZipFile
_COUNTERS = TypeAdapter(Counters)


def save(checkpoint: Checkpoint, spec: PolicySpec, folder: Path) -> None:
    """Write checkpoint.npz and policy.npz into the folder.

    A saved replay table goes into the checkpoint's own file, so that a crash cannot leave the table
    and the learner's state from different moments.
    """
    arrays: dict[str, Any] = {_LEARNER + name: each for name, each in checkpoint.learner.items()}
    arrays |= {_TABLE + name: each for name, each in (checkpoint.table or {}).items()}
    state = io.BytesIO()
    np.savez(
        state,
        format_version=FORMAT_VERSION,
        counters=_COUNTERS.dump_json(checkpoint.counters).decode(),
        weights=checkpoint.weights.flat,
        kinds=[part.kind for part in spec.spaces.observations.parts],
        scales=[part.scale for part in spec.spaces.observations.parts],
        normalized=spec.normalizes,
        **arrays,
    )
    policy = io.BytesIO()
    curve = checkpoint.counters.curve  # The policy is saved to act as in its latest evaluation.
    save_policy(policy, spec, checkpoint.weights, curve[-1].acting if curve else "greedy")
    atomic.write_bytes(folder / CHECKPOINT, state.getvalue())
    atomic.write_bytes(folder / POLICY, policy.getvalue())


def load(folder: Path) -> Checkpoint | None:
    """Return the checkpoint in a run's folder, or None if there is none."""
    file = folder / CHECKPOINT
    return _read(file, with_table=True) if file.exists() else None


def to_start_from(path: str, spec: PolicySpec) -> Checkpoint:
    """Load the checkpoint that `--checkpoint` names, and check that it fits the policy."""
    if Path(path).name == POLICY:
        raise BadInput(f"--checkpoint needs the {CHECKPOINT} beside {POLICY}, or their folder")
    checkpoint = _read(_file(path))
    if (held := str(checkpoint.learner.get("networks"))) != spec.summary:
        raise BadInput(
            f"--checkpoint holds {held}, but this sweep trains {spec.summary}. "
            "Run the sweep with the same env, --algo, --hidden and --network as that training run."
        )
    return fitted_to(checkpoint, spec)


@dataclass(frozen=True)
class TrainedInputs:
    """The preprocessing of observations that a checkpoint's policy was trained with.

    A run that starts from the checkpoint must use the same preprocessing.
    """

    spaces: Spaces
    normalized: bool | None
    """Whether observations were normalised. None for PPO, whose checkpoints fit either setting."""

    def warnings(self, spaces: Spaces, normalize: bool) -> list[str]:
        """Return a warning for each way in which this differs from what a new run would do."""
        found = []
        if spaces.masked and not self.spaces.masked:
            found.append(
                "The checkpoint was trained without the env's action mask, so this run ignores "
                "the mask too. A new run would obey the mask."
            )
        if self.normalized not in (None, normalize):
            how = "normalised" if self.normalized else "raw"
            found.append(f"The checkpoint was trained on {how} observations, so this run is too.")
        return found


def trained_inputs(path: str | Path, environment: Environment) -> TrainedInputs | None:
    """Read only the observation preprocessing from a checkpoint.

    Return None if the file cannot be read. The cause is reported later, when it is loaded in full.
    """
    with suppress(*_UNREADABLE), np.load(_file(path), allow_pickle=False) as arrays:
        is_ppo = str(arrays[f"{_LEARNER}networks"]).startswith("PPO")
        normalized = None if is_ppo else migrations.was_normalized(arrays)
        return TrainedInputs(migrations.trained_spaces(arrays, environment), normalized)
    return None


def fitted_to(checkpoint: Checkpoint, spec: PolicySpec) -> Checkpoint:
    """Return the checkpoint with its weights in the current format's layout for this policy."""
    flat = migrations.pad_shift_remainders(checkpoint.weights.flat, spec)
    return replace(checkpoint, weights=replace(checkpoint.weights, flat=flat))


def _file(path: str | Path) -> Path:
    file = Path(path).expanduser()
    return file / CHECKPOINT if os.path.isdir(file) else file  # noqa: PTH112


def _read(file: Path, with_table: bool = False) -> Checkpoint:
    try:
        with file.open("rb") as stream, np.load(stream, allow_pickle=False) as arrays:
            if (version := int(arrays["format_version"])) > FORMAT_VERSION:
                raise ValueError(
                    f"its format {version} is newer than this rollbench reads. Upgrade rollbench."
                )
            counters = _COUNTERS.validate_json(str(arrays["counters"]))
            weights = Weights(counters.updates, arrays["weights"])
            table = _with_prefix(arrays, _TABLE) if with_table else None
            return Checkpoint(counters, _with_prefix(arrays, _LEARNER), weights, table or None)
    except _UNREADABLE as error:
        raise BadInput(f"cannot read the checkpoint {file}: {error}") from None


def _with_prefix(arrays: Mapping[str, Array], prefix: str) -> dict[str, Array]:
    """Return the arrays whose names start with `prefix`, with the prefix removed."""
    return {name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)}
