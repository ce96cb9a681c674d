"""Turns arguments as they are stored into the values that an env gets, by reading ${NAME}."""

import os
import re
from collections.abc import Callable, Iterator
from typing import Any

from rollbench.core.errors import BadInput
from rollbench.core.secrets.finding import REFERENCE, Secret, secrets_in
from rollbench.core.secrets.messages import remember
from rollbench.core.secrets.names import PLACEHOLDER

_REFERENCE_OR_ESCAPE = re.compile(rf"\$(?P<literal>\$\{{\w++\}})|{REFERENCE.pattern}", re.ASCII)


def for_use(arguments: Any, option: str) -> Any:
    """The arguments of `option` with each ${NAME} filled in. Their secrets are remembered.

    Raises `BadInput` if a variable is not set, or if a value is the *** of a stored result.
    """
    if names := placeholders(arguments):
        raise BadInput(
            f"{option} has *** for {', '.join(names)}, because secrets are hidden wherever "
            f"settings are stored or shown. Give the value again with {option}, or with --vary if "
            "it is varied. ${NAME} in its place reads it from the environment variable NAME."
        )
    remember(private_values(arguments))
    return expanded(arguments, option)


def placeholders(arguments: Any) -> list[str]:
    """The names of the arguments that hold *** where a secret was."""
    return list(dict.fromkeys(each.name for each in secrets_in(arguments) if _is_hidden(each)))


def private_values(arguments: Any) -> list[str]:
    """The secrets in `arguments`, and the values of the variables that they refer to."""
    literal = [each.value for each in secrets_in(arguments)]
    return literal + [os.environ.get(name, "") for name in references(arguments)]


def references(value: Any) -> Iterator[str]:
    """The name in each ${NAME}, at any depth."""
    if isinstance(value, str):
        yield from REFERENCE.findall(value)
    elif isinstance(value, dict | list | tuple | set):
        for each in value.values() if isinstance(value, dict) else value:
            yield from references(each)


def expanded(value: Any, option: str) -> Any:
    """A variable's value is always text, and is not searched for further references."""

    def variable(found: re.Match[str]) -> str:
        if found["literal"]:
            return found["literal"]
        if (name := found[2]) not in os.environ:
            raise BadInput(
                f"{option} refers to ${{{name}}}, and the environment variable {name} is not set. "
                f"Set it, or write $${{{name}}} to pass that text itself."
            )
        return os.environ[name]

    return _with_text(value, lambda text: _REFERENCE_OR_ESCAPE.sub(variable, text))


def without_references(value: Any) -> Any:
    """A copy in which each ${NAME} is ordinary text, which `hidden` hides where a secret belongs.

    The name stays, so that two variables still differ in an ordinary argument. The digits make it
    look like a random key.
    """
    return _with_text(value, lambda text: REFERENCE.sub(r"\1-0123456789012345", text))


def _with_text(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: _with_text(each, change) for key, each in value.items()}
    if isinstance(value, list | tuple | set):
        return type(value)(_with_text(each, change) for each in value)
    return change(value) if isinstance(value, str) else value


def _is_hidden(secret: Secret) -> bool:
    return PLACEHOLDER.fullmatch(secret.value) is not None
