"""Replaces the secrets in a result with `***`, whenever a result is saved, loaded or rendered."""

from collections.abc import Collection, Iterator
from typing import Any, TypeVar

from pydantic import BaseModel

from rollbench.config.secret_settings import arguments_of, hidden_settings, hidden_variants
from rollbench.core.secrets.finding import hidden, secrets_in
from rollbench.core.secrets.messages import hide_message, remembered, spellings
from rollbench.results.common import RunResult, variant

Model = TypeVar("Model", bound=BaseModel)

_LONGEST_TERM = 16
"""A string of up to this many characters may be a fixed term, such as "no change"."""


def without_secrets(model: Model) -> Model:
    """Return a copy of the model with its secrets hidden, or the model itself if it has none."""
    if isinstance(model, RunResult) and hidden_settings(model.config) == model.config:
        return model  # Secrets in error messages were hidden when the errors were raised.
    document = model.model_dump()
    shown = hidden_document(document)
    return model if shown == document else model.model_validate(shown)


def hidden_document(document: dict[str, Any]) -> dict[str, Any]:
    """Hide the secrets in the settings, variants and messages of a result given as plain data.

    The secret values are taken from the result's own settings. This therefore also cleans a result
    from an earlier release, which stored them openly.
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
    """Return the secret values in `settings`, in every form in which a message might quote them."""
    return spellings(each.value for each in secrets_in(arguments_of(settings)))


def _overrides(value: Any) -> Iterator[dict[str, Any]]:
    """Yield the `overrides` of every point, in the order in which the document has them."""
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
        if field == "other_surveys":  # Its keys are variant names, which may hold secrets.
            return {variant(variants[n]) if n in variants else n: v for n, v in value.items()}
        return {name: _hidden(each, name, secrets, variants) for name, each in value.items()}
    if field == "next_command":  # This command was built from settings with secrets hidden.
        return value
    if field == "command":
        return hidden(value)
    if isinstance(value, list | tuple):
        return type(value)(_hidden(each, field, secrets, variants) for each in value)
    # Only sentences are searched, so a password such as "serial" cannot spoil a status or a date.
    sentence = isinstance(value, str) and " " in value and len(value) > _LONGEST_TERM
    is_message = sentence or (field == "error" and isinstance(value, str))
    return hide_message(value, secrets) if is_message else value
