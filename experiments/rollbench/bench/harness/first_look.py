"""The one validation of an env, behind `check`, `sweep`, `train`, `profile` and the service."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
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
from rollbench.core.process.isolation import call_apart
from rollbench.core.process.watchdog import Watchdog, building_seconds

Found = TypeVar("Found")


def look(settings: Settings) -> Environment:
    """Raises `BadInput` for an env that cannot work as the settings would run it."""
    return examine(settings, partial(_validated, settings), steps=3)


def examine(
    settings: Settings,
    work: Callable[[EnvSource], Found],
    steps: int,
    missing_file: Callable[[Found], bool] = lambda found: False,
) -> Found:
    """Runs `work` on the env, in a process that the user's code may change, or end.

    It may take as long as so many `steps` may. An env that misses a file in the working folder gets
    another try in its own.
    """
    source = EnvSource.resolve(settings.env, settings.env_kwargs, settings.wrapper)
    if source.is_callers:
        return work(source)
    seconds = steps * settings.step_timeout + building_seconds(2 * settings.seconds, 1)
    *earlier, last = _folders(source)
    for folder in earlier:
        try:
            found = _apart(work, replace(source, folder=folder), seconds)
            if not missing_file(found):
                return found
        except BadInput as error:
            if not error.missing_file:
                raise
    return _apart(work, replace(source, folder=last), seconds)


def described(settings: Settings, source: EnvSource, later_mask: Any = None) -> Environment:
    with _in_time(settings, envs=1):
        return describe_source(source, settings.vectorization, settings.autoreset, later_mask)


def tried_out(settings: Settings, environment: Environment) -> Environment:
    """The environment with what its first steps show, such as a mask that a reset does not give."""
    try:
        with _in_time(settings, envs=2):
            return try_out(environment, settings.seed, shares_process(settings, environment))
    except UnexpectedMask as found:
        return tried_out(settings, described(settings, environment.source, found.mask))


def with_env_defaults(settings: Settings, environment: Environment) -> Settings:
    """With the defaults that depend on the env, where the user has given no value."""
    defaults: dict[str, Any] = {}
    if environment.fixed_envs:
        defaults["envs_per_actor"] = environment.fixed_envs
    if environment.competitive and settings.algo in ALGORITHMS:
        defaults |= ALGORITHMS[settings.algo].self_play_defaults
    unset = {name: defaults[name] for name in defaults.keys() - settings.model_fields_set}
    return settings.overridden(unset) if unset else settings


def shares_process(settings: Settings, environment: Environment) -> bool:
    """Whether the run would make the env more than once in a process."""
    if environment.vectorization == "async":
        return False
    batches = max(settings.actors) if settings.backend == "serial" else 1
    each = 1 if environment.vectorization == "native" else max(settings.envs_per_actor)
    return batches * each > 1


def _validated(settings: Settings, source: EnvSource) -> Environment:
    environment = tried_out(settings, described(settings, source))
    if source.is_callers:
        return environment
    return replace(environment, files=own_files([*sys.modules]))  # all were loaded for the env


@contextmanager
def _in_time(settings: Settings, envs: int) -> Iterator[None]:
    try:
        with Watchdog(settings.step_timeout) as watchdog, watchdog.building(envs):
            yield
    except Hung as error:
        raise EnvRefused(f"cannot create {settings.env}: {error}") from None


def _apart(work: Callable[[EnvSource], Found], source: EnvSource, seconds: float) -> Found:
    """The process has watchdogs of its own. This one is for a hang that they cannot interrupt."""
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
    folders, code = [source.folder], source.code
    if code and code.root:
        own = code.root.joinpath(*code.file.split(".")[:-1])
        folders += [Path(code.file).parent if code.file.endswith(".py") else own, code.root]
    return list(dict.fromkeys(folders))
