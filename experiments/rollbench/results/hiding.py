"""Hides the secrets in a result. The store applies it to all that it writes and reads."""

from collections.abc import Collection, Iterator
from typing import Any, TypeVar

from pydantic import BaseModel

from rollbench.config.secret_settings import arguments_of, hidden_settings, hidden_variants
from rollbench.core.secrets.finding import hidden, secrets_in
from rollbench.core.secrets.messages import hide_message, remembered, spellings
from rollbench.results.common import RunResult, variant

Model = TypeVar("Model", bound=BaseModel)

_LONGEST_TERM = 16  # characters in a fixed term with a space, such as "no change"


def without_secrets(model: Model) -> Model:
    """`model` itself if it has nothing to hide, or else a copy."""
    if isinstance(model, RunResult) and hidden_settings(model.config) == model.config:
        return model  # its errors were hidden as they were raised
    document = model.model_dump()
    shown = hidden_document(document)
    return model if shown == document else model.model_validate(shown)


def hidden_document(document: dict[str, Any]) -> dict[str, Any]:
    """A result as plain data, with its secrets hidden in settings, variants and messages.

    The values to look for in messages come from its own settings, so this also serves for the
    result of an earlier release, which stored them.
    """
    config = document.get("config")
    config = config if isinstance(config, dict) else {}
    if hidden_settings(config) == config and not remembered():
        return document
    variants = list(_overrides(document))
    names = dict(zip(map(variant, variants), hidden_variants(variants, config), strict=True))
    shown: dict[str, Any] = _hidden(document, "", secret_values(config), names)
    return shown


def secret_values(settings: dict[str, Any]) -> set[str]:
    """Every spelling of the secrets that are written out in `settings`."""
    return spellings(each.value for each in secrets_in(arguments_of(settings)))


def _overrides(value: Any) -> Iterator[dict[str, Any]]:
    """Those of every point, in the order of the document."""
    if isinstance(value, dict):
        if isinstance(value.get("overrides"), dict):
            yield value["overrides"]
        value = [each for name, each in value.items() if name not in ("config", "repeats")]
    if isinstance(value, list | tuple):
        for each in value:
            yield from _overrides(each)


def _hidden(
    value: Any, field: str, secrets: Collection[str], variants: dict[str, dict[str, Any]]
) -> Any:
    if isinstance(value, dict):
        if field in ("config", "settings"):
            return hidden_settings(value)
        if field == "overrides":
            return variants.get(variant(value), value)
        if field == "other_surveys":  # whose keys are the names of variants
            return {variant(variants[n]) if n in variants else n: v for n, v in value.items()}
        return {name: _hidden(each, name, secrets, variants) for name, each in value.items()}
    if field == "next_command":  # it is built from settings that are hidden already
        return value
    if field == "command":
        return hidden(value)
    if isinstance(value, list | tuple):
        return type(value)(_hidden(each, field, secrets, variants) for each in value)
    # Only sentences are searched, so a password such as "serial" cannot spoil a status or a date.
    sentence = isinstance(value, str) and " " in value and len(value) > _LONGEST_TERM
    is_message = sentence or (field == "error" and isinstance(value, str))
    return hide_message(value, secrets) if is_message else value
