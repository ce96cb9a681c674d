"""Parses --vary for `sweep` and `measure`. Each NAME=V1,V2 is one axis of values to measure."""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import product
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator

from rollbench.core.options import documents
from rollbench.core.options.plain_values import Plain, typed_argument

MAX_VARIANTS = 256
ARGUMENTS = ("env_kwargs", "algo_kwargs")  # dicts whose keys can be varied, as env_kwargs.KEY


def axis(spec: str) -> tuple[str, list[Any]]:
    """Parse a sweep's NAME=V1,V2 into the setting's name and its values.

    A setting's values stay text, like a flag's, for `Settings` to parse. The values of
    env_kwargs.KEY or algo_kwargs.KEY become numbers, booleans and so on.
    """
    name, values = _split(spec)
    option, dot, key = name.partition(".")
    option = documents.as_name(option)
    if dot and not (option in ARGUMENTS and key):
        raise ValueError("takes a dot only in env_kwargs.KEY and algo_kwargs.KEY")
    as_flags = not dot and all(isinstance(each, Plain) and not each.is_null for each in values)
    name = option + dot + key
    return name, list(map(str, values)) if as_flags else typed_argument(name, values)


def text_axis(spec: str) -> tuple[str, list[str]]:
    """Parse `measure`'s NAME=V1,V2 into a placeholder's name and the texts that replace it."""
    name, values = _split(spec)
    if not all(isinstance(each, str) for each in values):
        raise ValueError(f"gives {name} a list or a mapping: put each such value in single quotes")
    return name, list(map(str, values))


def _split(spec: str) -> tuple[str, list[Any]]:
    """Split NAME=V1,V2 into its name and values. The values are a YAML list, brackets optional."""
    name, _, text = (part.strip() for part in spec.partition("="))
    if not (name and text):
        raise ValueError("needs NAME=V1,V2, such as batch_size=512,2048")
    values = documents.load(f"[{text}]")
    if len(values) == 1 and isinstance(values[0], list):  # the whole list was in brackets
        (values,) = values
        if documents.as_name(name) == "hidden":
            listed = ",".join(map(str, values))
            if not any(isinstance(each, list) for each in values):
                raise ValueError(
                    f"is ambiguous, because a value of hidden is a list itself. For one network, "
                    f"use --hidden {listed}. To compare networks, write hidden=[64,64],[256,256]"
                )
    if not values:
        raise ValueError(f"gives {name} no values")
    return name, values


def parse_axes(
    specs: Sequence[str], parse: Callable[[str], tuple[str, list[Any]]] = axis
) -> dict[str, list[Any]]:
    """Return the values of each --vary by name. Refuses a repeated name or too many variants."""
    axes = dict(map(parse, specs))
    if len(axes) < len(specs):
        raise ValueError("names a setting twice: list all its values in one --vary")
    if (count := math.prod(map(len, axes.values()))) > MAX_VARIANTS:
        raise ValueError(f"makes {count:,} combinations, and the limit is {MAX_VARIANTS}")
    return axes


def combinations(axes: Mapping[str, Sequence[Any]]) -> list[dict[str, Any]]:
    """Return every way to choose one value from each axis."""
    return [dict(zip(axes, each, strict=True)) for each in product(*axes.values())]


def applied(values: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Return a copy of the settings with overrides applied. env_kwargs.KEY changes only KEY."""
    changed = dict(values)
    for name, value in overrides.items():
        option, _, key = name.partition(".")
        changed[option] = {**(changed.get(option) or {}), key: value} if key else value
    return changed


def as_specs(value: Any) -> Any:
    """Return `vary` as a list of NAME=V1,V2. A config file may give one text, or a mapping."""
    if isinstance(value, Mapping):
        return [
            f"{name}={each if isinstance(each, str) else documents.dump(each)}"
            for name, each in value.items()
        ]
    return [value] if isinstance(value, str) else value


def _checked(specs: tuple[str, ...]) -> tuple[str, ...]:
    parse_axes(specs)
    return specs


Axes = Annotated[tuple[str, ...], BeforeValidator(as_specs), AfterValidator(_checked)]
