"""Replaces each ${NAME} in a user's arguments with the value of that environment variable."""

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
    """Return the arguments of a command-line option with each ${NAME} replaced by its value.

    Their secrets are remembered, so that later messages hide them. Raises `BadInput` if a variable
    is not set, or if an argument holds the *** that a stored result has in place of a secret.
    """
    if names := placeholders(arguments):
        raise BadInput(
            f"{option} has *** for {', '.join(names)}, because secrets are hidden wherever "
            f"settings are stored or shown. Give the value again with {option}, or with --vary if "
            "it is varied. To read the value from the environment variable NAME, write ${NAME}."
        )
    remember(private_values(arguments))
    return expanded(arguments, option)


def placeholders(arguments: Any) -> list[str]:
    """List the names of the arguments whose secret value has been replaced by ***."""
    return list(dict.fromkeys(each.name for each in secrets_in(arguments) if _is_hidden(each)))


def private_values(arguments: Any) -> list[str]:
    """List the secrets in `arguments`, and the values of the environment variables they name."""
    literal = [each.value for each in secrets_in(arguments)]
    return literal + [os.environ.get(name, "") for name in references(arguments)]


def references(value: Any) -> Iterator[str]:
    """Yield the variable name of each ${NAME} in a string, or in nested dicts and lists."""
    if isinstance(value, str):
        yield from REFERENCE.findall(value)
    elif isinstance(value, dict | list | tuple | set):
        for each in value.values() if isinstance(value, dict) else value:
            yield from references(each)


def expanded(value: Any, option: str) -> Any:
    """Return a copy of `value` with each ${NAME} replaced by that environment variable's value.

    The inserted value always stays a string, and any ${NAME} inside it is not expanded again.
    """

    def variable(found: re.Match[str]) -> str:
        if found["literal"]:
            return found["literal"]
        if (name := found[2]) not in os.environ:
            raise BadInput(
                f"{option} refers to ${{{name}}}, and the environment variable {name} is not set. "
                f"Set it, or write $${{{name}}} to pass the literal text ${{{name}}}."
            )
        return os.environ[name]

    return _with_text(value, lambda text: _REFERENCE_OR_ESCAPE.sub(variable, text))


def without_references(value: Any) -> Any:
    """Return a copy of `value` with each ${NAME} replaced by a stand-in that looks like an API key.

    This lets settings be compared without their secrets. Under a name such as `api_key`, `hidden`
    turns the stand-in into ***, as it does a literal key. The stand-in includes the variable's
    name, so two different variables still differ in an ordinary argument.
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
