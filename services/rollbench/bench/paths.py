"""Makes the paths in settings absolute, since user code may change the working folder."""

from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from rollbench.config.settings import SharedOptions
from rollbench.core.calls import parse_call
from rollbench.core.user_code import names_a_file

Located = TypeVar("Located", bound=SharedOptions)

PATH_SETTINGS = ("env", "algo", "network", "wrapper", "checkpoint")


def located(settings: Located) -> Located:
    """A path that leads nowhere stays as it was typed, for the message that refuses it."""
    found: dict[str, Any] = {
        "env": _code(settings.env),
        "algo": _code(settings.algo),
        "network": settings.network and _code(settings.network),
        "wrapper": tuple(map(_wrapper, settings.wrapper)),
    }
    if checkpoint := getattr(settings, "checkpoint", None):
        found["checkpoint"] = _absolute(checkpoint)
    return settings.model_copy(update=found)


def _wrapper(spec: str) -> str:
    target = parse_call(spec).target
    return _code(target) + spec.removeprefix(target)


def _code(spec: str) -> str:
    file, _, name = spec.rpartition(":")
    return f"{_absolute(file)}:{name}" if names_a_file(spec) else spec


def _absolute(path: str) -> str:
    with suppress(OSError, RuntimeError):  # too long a name, or an unknown user's home
        if (full := Path(path).expanduser().absolute()).exists():
            return str(full)
    return path
