"""Hides the secrets in a run's settings, and takes them again from a user who repeats the run.

The functions take settings as a mapping: a result's `config`, or values that are not parsed yet.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from rollbench.config.vary import ARGUMENTS, as_specs, axis, text_axis
from rollbench.core.options import documents
from rollbench.core.options.declaration import parsed
from rollbench.core.secrets.finding import Replace, hidden, masking, replaced, secrets_in
from rollbench.core.secrets.messages import remember
from rollbench.core.secrets.names import HIDDEN
from rollbench.core.secrets.variables import placeholders, private_values, without_references
from rollbench.core.user_code.calls import parse_call

GIVEN_AGAIN = (*ARGUMENTS, "wrapper")  # the settings with which a user supplies a hidden value
# The settings that reach a user's code. They are stored with each ${NAME} as it was written.
MAY_HOLD_SECRETS = (*GIVEN_AGAIN, "vary", "command")


def hidden_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return a copy of the settings in which each secret is replaced by ***."""
    shown = dict(settings)
    for name in MAY_HOLD_SECRETS:
        if name == "vary" and settings.get(name):
            shown[name] = [_hidden_axis(spec, settings) for spec in _listed(settings[name])]
        elif settings.get(name):
            shown[name] = _replaced(name, settings[name], masking(), settings)
    return shown


def hidden_variants(
    variants: Sequence[Mapping[str, Any]], settings: Mapping[str, Any]
) -> list[dict[str, Any]]:
    """Hide the secrets in each point's --vary values.

    Values that would become identical are numbered, as ***#1 and ***#2, to tell the points apart.
    """
    shown: list[dict[str, Any]] = [dict(each) for each in variants]
    for name in {name for each in variants for name in each}:
        values = {repr(each[name]): each[name] for each in variants if name in each}
        masked = dict(zip(values, _numbered(name, list(values.values()), settings), strict=True))
        for each in shown:
            if name in each:
                each[name] = masked[repr(each[name])]
    return shown


def arguments_of(settings: Mapping[str, Any]) -> list[Any]:
    """Return every value in `settings` that is passed to the user's code, keyed by its name."""
    found: list[Any] = []
    for name, value in _parts(settings):
        if name == "wrapper":
            for spec in _listed(value):
                try:
                    found.append(parse_call(spec).arguments())
                except (ValueError, TypeError):
                    found.append(spec)
        else:
            found.append({_judged_as(name, settings): _parsed(name, value)})
    return found


def remember_secrets(settings: Mapping[str, Any]) -> None:
    """Register the settings' secrets and ${NAME} values, so that later messages hide them."""
    remember(private_values(arguments_of(settings)))


def given_again(stored: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """Return the `stored` settings, overridden by the `given` ones.

    If the stored arguments or wrappers contain ***, the user need only supply the hidden values.
    The other stored arguments and wrappers are kept.
    """
    values = {**stored, **given}
    for name in stored.keys() & given.keys() & set(ARGUMENTS):
        old, new = _parsed(name, stored[name]), _parsed(name, given[name])
        if isinstance(old, dict) and isinstance(new, dict) and placeholders(old):
            values[name] = _filled(old, new)
    old, new = _listed(stored.get("wrapper")), _listed(given.get("wrapper"))
    lacking = [spec for spec in old if placeholders(arguments_of({"wrapper": spec}))]
    if lacking and list(map(_target, lacking)) == list(map(_target, new)):
        again = iter(new)
        values["wrapper"] = [next(again) if spec in lacking else spec for spec in old]
    return values


def differ_beyond_secrets(name: str, one: Any, other: Any) -> bool:
    """Return whether two values of a setting differ, ignoring secrets and how they are supplied."""

    def masked(value: Any) -> Any:
        if name == "wrapper":  # compare parsed calls, since hiding a secret reformats the text
            value = [[call.target, call.arguments()] for call in map(parse_call, value or ())]
        return hidden(without_references(value))

    # Points are identified by their --vary values, so any change to --vary counts.
    return bool(one != other and (name not in GIVEN_AGAIN or masked(one) != masked(other)))


def _filled(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    both = [name for name in new if isinstance(old.get(name), dict) and isinstance(new[name], dict)]
    return old | new | {name: _filled(old[name], new[name]) for name in both}


def _target(spec: object) -> str:
    return str(spec).partition("(")[0].strip()


def _parts(settings: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Yield the name and value of each setting that may hold a secret, and of each --vary value."""
    for name in MAY_HOLD_SECRETS:
        if name != "vary" and settings.get(name):
            yield name, settings[name]
    for spec in _listed(as_specs(settings.get("vary"))):
        name, values = _axis(str(spec), settings)
        yield from ((name, value) for value in values)


def _axis(spec: str, settings: Mapping[str, Any]) -> tuple[str, list[Any]]:
    """Parse one --vary. An invalid one is split at its commas, so its secrets are still found."""
    with suppress(ValueError):
        return text_axis(spec) if "command" in settings else axis(spec)
    name, _, text = spec.partition("=")
    return name.strip(), [each.strip(' "') for each in text.split(",")]


def _hidden_axis(spec: str, settings: Mapping[str, Any]) -> str:
    name, values = _axis(spec, settings)
    shown = _numbered(name, values, settings)
    return spec if shown == values else f"{name}={documents.dump(shown)}"


def _numbered(name: str, values: list[Any], settings: Mapping[str, Any]) -> list[Any]:
    """Hide the secrets in one --vary's values, numbering them if two would become identical."""
    shown = [_replaced(name, value, masking(), settings) for value in values]
    if len(set(map(repr, shown))) == len(shown):
        return shown
    return [
        _replaced(name, value, masking(f"{HIDDEN}#{position}"), settings)
        for position, value in enumerate(values, start=1)
    ]


def _replaced(name: str, value: Any, replace: Replace, settings: Mapping[str, Any]) -> Any:
    if name != "wrapper":
        return replaced(value, replace, _judged_as(name, settings))
    if isinstance(value, list | tuple):
        return type(value)(_replaced(name, each, replace, settings) for each in value)
    try:
        call = parse_call(value)
    except (ValueError, TypeError):
        return replaced(value, replace)
    shown = call.with_arguments(replaced(call.arguments(), replace))
    return value if shown == call else shown.text()


def _judged_as(name: str, settings: Mapping[str, Any]) -> str:
    """Return the name from which to decide whether a value is a secret.

    In `measure --vary k=A,B -- train.py --token {k}`, the values of `k` are secrets although `k` is
    a harmless name, so this returns "secret".
    """
    in_command = secrets_in(settings.get("command", ()))
    return "secret" if any(f"{{{name}}}" in each.value for each in in_command) else name


def _parsed(name: str, value: Any) -> Any:
    with suppress(ValueError):  # `Settings.parse` reports an invalid value
        return parsed(value) if name in ARGUMENTS else value
    return value


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value] if value else []
