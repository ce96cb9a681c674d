"""Makes the paths in settings absolute, since user code may change the working folder."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from rollbench.config.settings import SharedOptions
from rollbench.core.user_code.calls import parse_call
from rollbench.core.user_code.loading import names_a_file

Located = TypeVar("Located", bound=SharedOptions)

PATH_SETTINGS = ("env", "algo", "network", "wrapper", "checkpoint", "opponent")


def located(settings: Located) -> Located:
    """Return the settings with their file paths made absolute.

    A path that does not exist stays as it was typed, so that the error message can quote it.
    """
    if checkpoint := getattr(settings, "checkpoint", None):
        settings = settings.model_copy(update={"checkpoint": _absolute(checkpoint)})
    if (opponent := getattr(settings, "opponent", None)) and not is_random(opponent):
        settings = settings.model_copy(update={"opponent": _absolute(opponent)})
    return moved(settings, _absolute)


def is_random(opponent: str) -> bool:
    return opponent.strip().lower() == "random"


def moved(settings: Located, move: Callable[[str], str]) -> Located:
    """Return the settings with `move` applied to the path of each source file that they name."""

    def code(spec: str) -> str:
        file, _, name = spec.rpartition(":")
        return f"{move(file)}:{name}" if names_a_file(spec) else spec

    def wrapper(spec: str) -> str:
        target = parse_call(spec).target
        return code(target) + spec.removeprefix(target)

    found: dict[str, Any] = {
        "env": code(settings.env),
        "algo": code(settings.algo),
        "network": settings.network and code(settings.network),
        "wrapper": tuple(map(wrapper, settings.wrapper)),
    }
    return settings.model_copy(update=found)


def _absolute(path: str) -> str:
    with suppress(OSError, RuntimeError):  # the name is too long, or ~user is unknown
        if (full := Path(path).expanduser().absolute()).exists():
            return str(full)
    return path
