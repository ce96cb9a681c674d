"""Reads --vary, whose every NAME=V1,V2 is an axis of a sweep."""

import json
import math
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator

from rollbench.core.options import documents
from rollbench.core.options.documents import Plain

MOST_VARIANTS = 256
ARGUMENTS = ("env_kwargs", "algo_kwargs")  # each of whose keys can be an axis


def axis(spec: str) -> tuple[str, list[Any]]:
    """An option's values stay as they were typed, like a flag's. An argument's get their types."""
    name, _, text = (part.strip() for part in spec.partition("="))
    if not (name and text):
        raise ValueError("needs NAME=V1,V2, such as batch_size=512,2048")
    option, dot, key = name.removeprefix("--").partition(".")
    option = option.lower().replace("-", "_")
    if dot and not (option in ARGUMENTS and key):
        raise ValueError("takes a dot only in env_kwargs.KEY and algo_kwargs.KEY")
    values = documents.load(f"[{text}\n]")
    if len(values) == 1 and isinstance(values[0], list):  # the whole list was in brackets
        (values,) = values
    if not values:
        raise ValueError(f"gives {name} no values")
    as_flags = not dot and all(isinstance(each, Plain) and not each.is_null for each in values)
    name = option + dot + key
    return name, list(map(str, values)) if as_flags else documents.typed_under(name, values)


def combinations(axes: Mapping[str, Sequence[Any]]) -> list[dict[str, Any]]:
    return [dict(zip(axes, each, strict=True)) for each in product(*axes.values())]


def applied(values: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    changed = dict(values)
    for name, value in overrides.items():
        option, _, key = name.partition(".")
        changed[option] = {**(changed.get(option) or {}), key: value} if key else value
    return changed


def _specs(value: Any) -> Any:
    """A config file or a program may give a mapping from names to values."""
    if isinstance(value, Mapping):
        return [
            f"{name}={each if isinstance(each, str) else json.dumps(each, ensure_ascii=False)}"
            for name, each in value.items()
        ]
    return [value] if isinstance(value, str) else value


def _checked(specs: tuple[str, ...]) -> tuple[str, ...]:
    axes = dict(map(axis, specs))
    if len(axes) < len(specs):
        raise ValueError("names a setting twice")
    if (count := math.prod(map(len, axes.values()))) > MOST_VARIANTS:
        raise ValueError(f"makes {count:,} combinations, and the most is {MOST_VARIANTS}")
    return specs


Axes = Annotated[tuple[str, ...], BeforeValidator(_specs), AfterValidator(_checked)]
