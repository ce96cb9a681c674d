"""Reads durations and amounts of memory that are typed with a unit, such as 72h or 32GB."""

import re
from collections.abc import Mapping
from typing import Any

from pydantic import BeforeValidator

_WITH_UNIT = re.compile(r"(\d+(?:\.\d+)?) ?([a-z]+)")
_SECONDS = {
    spelling: seconds
    for seconds, spellings in {
        1: "s sec secs second seconds",
        60: "m min mins minute minutes",
        3600: "h hr hrs hour hours",
        86_400: "d day days",
        604_800: "w week weeks",
    }.items()
    for spelling in spellings.split()
}
# Vendors write GB for memory that they count in powers of two.
_BYTES = {
    prefix + ending: 1024**power
    for power, prefix in enumerate("mgt", start=2)
    for ending in ("", "b", "i", "ib")
}


def _converted(units: Mapping[str, int], wanted: str, examples: str) -> BeforeValidator:
    """Return a validator that converts a number with a unit. A bare number is left as it is."""

    def convert(value: Any) -> Any:
        if not (isinstance(value, str) and (found := _WITH_UNIT.fullmatch(value.strip().lower()))):
            return value
        if found[2] not in units:
            raise ValueError(f"has an unknown unit: write it as {examples}")
        return float(found[1]) * units[found[2]] / units[wanted]

    return BeforeValidator(convert)


InSeconds = _converted(_SECONDS, "s", "90, 90s or 5min")
InHours = _converted(_SECONDS, "h", "72, 72h or 3d")
InGibibytes = _converted(_BYTES, "gib", "32, 32GiB or 512MiB")
