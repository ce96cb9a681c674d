"""Saves and loads a trained policy as an .npz file, which holds numbers and text but no code."""

import os
import shlex
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO, get_args

import numpy as np

from rollbench.actors.envs.gym_spaces import flat_mask
from rollbench.actors.envs.nested_actions import nested
from rollbench.actors.envs.packing import packer
from rollbench.algorithms.registry import ALGORITHMS
from rollbench.core.data.evaluation import FrozenPolicy
from rollbench.core.data.spaces import MASK
from rollbench.core.data.weights import Weights
from rollbench.core.errors import BadInput
from rollbench.core.models.policy import Acting, PolicySpec
from rollbench.core.user_code.loading import UserCode
from rollbench.results import migrations, policy_description

FORMAT_VERSION = 2
POLICY = "policy.npz"


def save_policy(
    file: BinaryIO, spec: PolicySpec, weights: Weights, acting: Acting = "greedy"
) -> None:
    if spec.encoder and (source := spec.encoder.source):
        # Only the names of the user's file and class are stored, for use in error messages.
        named = UserCode(Path(source.file).name, source.name)
        spec = replace(spec, encoder=replace(spec.encoder, source=named))
    stored = policy_description.PolicyDescription(
        spec.algo, spec.spaces, spec.hidden, spec.encoder, spec.memory, spec.normalizes, acting
    )
    description = policy_description.to_json(stored)
    np.savez(file, format_version=FORMAT_VERSION, spec=description, weights=weights.flat)


class LoadedPolicy:
    """A function from one observation of the env to the policy's action.

    `acting` says whether it takes the most likely action ("greedy") or draws one ("sampled").
    """

    def __init__(self, frozen: FrozenPolicy, seed: int | None) -> None:
        self.acting = frozen.acting
        self._policy = frozen.spec.build(1, 1)
        self._policy.load(frozen.weights)
        self._rng = np.random.default_rng(seed)
        self._spaces = frozen.spec.spaces
        self._pack = packer(self._spaces.observations)
        self._needs_mask = self._spaces.observations.parts[-1].kind == "info"
        self.reset()

    def reset(self) -> None:
        """Clear a recurrent policy's hidden state. Call this at the start of each episode."""
        self._starts = np.ones(1, bool)

    def __call__(
        self, obs: Any, info: Mapping[str, Any] | None = None, *, action_masks: Any = None
    ) -> Any:
        if action_masks is not None:
            info, size = {MASK: action_masks}, self._spaces.actions.size
            if (given := flat_mask(action_masks).size) != size:
                raise BadInput(f"action_masks has {given} entries, and this policy needs {size}")
        if self._needs_mask and self._spaces.mask_method and MASK not in (info or {}):
            raise BadInput(
                "this policy needs the env's mask: call it as "
                "policy(obs, action_masks=env.get_wrapper_attr('action_masks')())"
            )
        if self._needs_mask and info is None:
            raise BadInput(f"this policy reads info[{MASK!r}]: call it as policy(obs, info)")
        if self.acting == "sampled":
            self._policy.begin_rollout(self._rng)
        action = self._policy.act(self._pack(obs, info)[None], self._starts, 0)[0]
        self._starts[:] = False
        return nested(self._spaces.nest, action)


def load_policy(
    path: str | PathLike[str],
    network: str | None = None,
    *,
    acting: Acting | None = None,
    seed: int | None = None,
) -> LoadedPolicy:
    """Load a trained policy from its policy.npz or from its training run's folder.

    If the run had a `--network`, pass it again as `network`, because the file holds no code. The
    policy acts greedily or samples its actions as it did in the run's final evaluation, unless
    `acting` is "greedy" or "sampled". `seed` makes sampled actions repeatable.
    """
    return LoadedPolicy(read_policy(policy_path(path), network, acting), seed)


def policy_path(path: str | PathLike[str]) -> Path:
    """Return the path of a policy file, given either that file or its training run's folder."""
    return Path(path, POLICY) if os.path.isdir(path) else Path(path)  # noqa: PTH112


def _network_as_typed(folder: Path) -> str | None:
    """Return the --network of the run in a folder. A policy file holds only that file's name."""
    from rollbench.results import store

    with suppress(BadInput):
        return store.load(folder).config.get("network")
    return None


def uses_own_network(path: Path) -> bool:
    """Return whether a saved policy was trained with a `--network` of the user's own."""
    encoder = _read(path).spec.encoder
    return encoder is not None and encoder.source is not None


def read_policy(
    path: str | PathLike[str], network: str | None, acting: Acting | None = None
) -> FrozenPolicy:
    """Read a policy file, and check it against the user's `network` and the way of acting."""
    frozen = _read(path)
    spec, saved = frozen.spec, frozen.spec.encoder
    if acting not in (None, *get_args(Acting)):
        raise BadInput(f"acting must be 'greedy' or 'sampled' (got {acting!r:.80})")
    if acting == "sampled" and not spec.stochastic:
        raise BadInput(f"{path} holds a {spec.algo.upper()} policy, which can only act greedily")
    frozen = replace(frozen, acting=acting or frozen.acting)
    if saved is None or saved.source is None:
        if network is not None:
            raise BadInput(f"{path} holds a built-in network, so load it without `network`")
        return frozen
    if network is None:
        typed = _network_as_typed(Path(path).parent) or str(saved.source)
        command = shlex.join(["rollbench", "export", str(path), "--network", typed])
        raise BadInput(
            f"{path} holds the weights of a network of your own, whose code runs only if you name "
            f"it. In Python, call load_policy(path, network={typed!r}). To export it, "
            f"run:\n{command}"
        )
    from rollbench.core.models.encoder_check import check_encoder  # This imports torch.

    encoder = check_encoder(UserCode.resolve(network, "--network"), spec.spaces.observations.parts)
    if (encoder.size, encoder.features) != (saved.size, saved.features):
        raise BadInput(
            f"{network} has {encoder.size:,} weights and {encoder.features} features, but {path} "
            f"was trained with {saved.size:,} and {saved.features}. Pass the network that the "
            "policy was trained with."
        )
    return replace(frozen, spec=replace(spec, encoder=encoder))


def _read(path: str | PathLike[str]) -> FrozenPolicy:
    try:
        with np.load(path, allow_pickle=False) as file:
            version = int(file["format_version"])
            if version > FORMAT_VERSION:
                raise BadInput(
                    f"{path} has format version {version}, and this rollbench reads up to "
                    f"{FORMAT_VERSION}. Upgrade rollbench."
                )
            if "counters" in file:
                raise BadInput(f"{path} is a checkpoint. Name the {POLICY} beside it instead.")
            stored, flat = policy_description.from_json(str(file["spec"])), file["weights"]
        kind = ALGORITHMS[stored.algo].policy
        spec = kind(stored.spaces, stored.hidden, stored.torso, memory=stored.memory)
        spec = replace(spec, normalizes=stored.normalizes)
        flat = migrations.upgrade_policy_weights(flat, spec, version)
        if flat.shape != (spec.size,):
            raise ValueError("its weights do not fit its description")
    except BadInput:
        raise
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror or error}") from None
    except (ValueError, KeyError, TypeError, AttributeError, EOFError, zipfile.BadZipFile) as error:
        raise BadInput(f"{path} is damaged, or is not a whole rollbench policy file") from error
    return FrozenPolicy(spec, Weights(0, flat), stored.acting)
