"""Reads the options in a config file."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rollbench.config.secret_settings import MAY_HOLD_SECRETS
from rollbench.config.settings import Settings
from rollbench.core.errors import BadInput
from rollbench.core.options import documents
from rollbench.core.options.declaration import flag
from rollbench.core.options.plain_values import Plain, typed
from rollbench.core.secrets.variables import expanded

COMMON = "common"  # the first heading of --help, above the options that most runs need

_FLAGS_ONLY = {"out", "address", "resume", "metrics_port", "json", "config"}
# ${NAME} is not expanded here in these settings. Arguments are expanded when they are used, and
# a label never is.
_NOT_EXPANDED = {*MAY_HOLD_SECRETS, "label"}
_HEADINGS = {COMMON, *(each.group for each in Settings.declarations().values())}
_SECTIONS = {heading.lower().replace("-", "_") for heading in _HEADINGS}


def read(file: Path) -> dict[str, Any]:
    """Return a config file's options by name. They may be at the top or under --help's headings."""
    return documents.read(file, _values)


def _values(document: Any) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for name, value in _options(document):
        if name in values:
            raise BadInput(f"gives {name} twice: delete one of them")
        if name in _FLAGS_ONLY:
            raise BadInput(f"cannot hold {flag(name)}: give it on the command line")
        values[name] = value if name in _NOT_EXPANDED else expanded(value, f"has {name}, which")
    return values


def _options(document: Any) -> Iterator[tuple[str, Any]]:
    if document is None or (isinstance(document, Plain) and document.is_null):
        return
    if not isinstance(document, dict):
        raise BadInput("must hold `name: value` lines, one for each option")
    for key, value in document.items():
        name = documents.as_name(key)
        if name in _SECTIONS:
            yield from _options(value)
        elif isinstance(value, Plain) and (not value.is_null or (name, value) == ("label", "None")):
            yield name, str(value)  # the settings model parses this text, as it would a flag's
        else:
            yield name, typed(value)
