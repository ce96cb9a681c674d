"""Validates an env before it is run, for `check`, `sweep`, `train`, `profile` and the service."""

import logging
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from rollbench.actors.envs.environment import Environment
from rollbench.actors.envs.packing import UnexpectedMask
from rollbench.actors.envs.source import EnvSource
from rollbench.actors.inspection.describing import describe_source, own_files
from rollbench.actors.inspection.trying_out import EnvRefused, try_out
from rollbench.algorithms.registry import ALGORITHMS
from rollbench.config.settings import Settings
from rollbench.core.errors import BadInput, Crashed, Hung
from rollbench.core.process.gpus import gpu_names
from rollbench.core.process.isolation import call_apart
from rollbench.core.process.watchdog import Watchdog, building_seconds

log = logging.getLogger("rollbench")

Found = TypeVar("Found")


def look(settings: Settings, attached: bool = False) -> Environment:
    """Create the env, take a few steps, and return a description of its spaces and its API.

    Raises `BadInput` if the env cannot work with these settings. For an `attached` cluster, whose
    other hosts may have no GPU, an env is moved to a GPU only if the settings say so.
    """
    work = partial(_validated, settings)
    return examine(settings, work, 3, device_of=lambda found: None if attached else found.device)


def examine(
    settings: Settings,
    work: Callable[[EnvSource], Found],
    steps: int,
    missing_file: Callable[[Found], bool] = lambda found: False,
    device_of: Callable[[Found], str | None] = lambda found: None,
) -> Found:
    """Call `work` on the env in a subprocess, so that the env cannot alter or kill this process.

    The timeout is `steps` times --step-timeout, plus time to create the env. If the env cannot find
    a file from the working folder, it is tried again from the folder of its own code.
    `missing_file` says whether a value that `work` returned reports such a missing file.

    `device_of` returns the device on which such a value shows a tensor simulator to work. If that
    is the CPU under `--env-device auto`, the simulator is tried on any GPU too.
    """
    if settings.env_device == "cuda" and not gpu_names():
        raise BadInput(
            "--env-device cuda needs an NVIDIA GPU on this host, and none is visible (check "
            "nvidia-smi and CUDA_VISIBLE_DEVICES). Use --env-device cpu."
        )
    source = EnvSource.resolve(settings.env, settings.env_kwargs, settings.wrapper)
    seconds = steps * settings.step_timeout + building_seconds(2 * settings.seconds, 1)
    found = _examine(work, replace(source, device=settings.env_device), seconds, missing_file)
    is_placed = "device" in settings.env_kwargs or "JAX_PLATFORMS" in os.environ
    if settings.env_device != "auto" or device_of(found) != "cpu" or is_placed or not gpu_names():
        return found
    with suppress(BadInput):
        moved = _examine(work, replace(source, device="cuda"), seconds, missing_file)
        if device_of(moved) == "cuda":
            return moved
    log.warning("The env failed on the GPU, so it stays on the CPU. --env-device cuda shows why.")
    return found


def _examine(
    work: Callable[[EnvSource], Found],
    source: EnvSource,
    seconds: float,
    missing_file: Callable[[Found], bool],
) -> Found:
    if source.is_callers:
        return work(source)
    *earlier, last = _folders(source)
    for folder in earlier:
        try:
            found = _in_subprocess(work, replace(source, folder=folder), seconds)
            if not missing_file(found):
                return found
        except BadInput as error:
            if not error.missing_file:
                raise
    return _in_subprocess(work, replace(source, folder=last), seconds)


def described(settings: Settings, source: EnvSource, later_mask: Any = None) -> Environment:
    """Create and reset the env under a timeout, and return a description of it."""
    with _creation_timeout(settings, envs=1):
        return describe_source(source, settings.vectorization, settings.autoreset, later_mask)


def tried_out(settings: Settings, environment: Environment) -> Environment:
    """Take a few steps, and return the env's description updated with what they revealed.

    For example, some envs return an action mask from `step` but not from `reset`.
    """
    try:
        with _creation_timeout(settings, envs=2):
            return try_out(environment, settings.seed, shares_process(settings, environment))
    except UnexpectedMask as found:
        return tried_out(settings, described(settings, environment.source, found.mask))


def with_env_defaults(settings: Settings, environment: Environment) -> Settings:
    """Fill in the defaults that depend on the env, for settings that the user did not give."""
    defaults: dict[str, Any] = {}
    if environment.fixed_envs:
        defaults["envs_per_actor"] = environment.fixed_envs
    if environment.competitive and settings.algo in ALGORITHMS:
        defaults |= ALGORITHMS[settings.algo].self_play_defaults
    unset = {name: defaults[name] for name in defaults.keys() - settings.model_fields_set}
    return settings.overridden(unset) if unset else settings


def shares_process(settings: Settings, environment: Environment) -> bool:
    """Return whether the run would create more than one copy of the env in one process."""
    if environment.vectorization == "async":
        return False
    batches = max(settings.actors) if settings.backend == "serial" else 1
    each = 1 if environment.vectorization == "native" else max(settings.envs_per_actor)
    return batches * each > 1


def _validated(settings: Settings, source: EnvSource) -> Environment:
    environment = tried_out(settings, described(settings, source))
    if source.is_callers:
        return environment
    # This process is new, so any of the user's modules in it were imported for the env.
    return replace(environment, files=own_files([*sys.modules]))


@contextmanager
def _creation_timeout(settings: Settings, envs: int) -> Iterator[None]:
    try:
        with Watchdog(settings.step_timeout) as watchdog, watchdog.building(envs):
            yield
    except Hung as error:
        raise EnvRefused(f"cannot create {settings.env}: {error}") from None


def _in_subprocess(work: Callable[[EnvSource], Found], source: EnvSource, seconds: float) -> Found:
    """Call `work` in a subprocess, and raise `BadInput` if that process crashes or hangs.

    The subprocess has its own timeouts. The one here catches a hang that they cannot interrupt.
    """
    try:
        with Watchdog(seconds) as watchdog, watchdog.building(1):
            found: Found = call_apart(source.name, partial(work, source))
    except Crashed as error:
        raise BadInput(str(error)) from None
    except Hung:
        raise BadInput(
            f"{source.name} hung as it was tried out; raise --step-timeout if it is only slow"
        ) from None
    return found


def _folders(source: EnvSource) -> list[Path]:
    """List the working folders to try for an env: the current one, then those of its code."""
    folders, code = [source.folder], source.code
    if code and code.root:
        own = code.root.joinpath(*code.file.split(".")[:-1])
        folders += [Path(code.file).parent if code.file.endswith(".py") else own, code.root]
    return list(dict.fromkeys(folders))
