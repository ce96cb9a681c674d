"""Formats numbers, durations and configurations, so that every report writes them alike."""

import json
import math
import shlex
from collections.abc import Sequence
from typing import Any

from rollbench.core.options.declaration import flag
from rollbench.results.common import Configuration, Estimate

ABSENT = "–"
"""The text of a table cell whose figure is missing."""


def figure(value: float | None) -> str:
    """Format a number with three significant digits, as in 41,200 or 0.318.

    No measurement here is precise enough for more digits.
    """
    if value is None:
        return ABSENT
    if value == 0 or not math.isfinite(value):
        return f"{value:.0f}"
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.{max(0, 2 - math.floor(math.log10(abs(rounded))))}f}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ABSENT
    rounded = float(f"{seconds:.3g}")
    scale, unit = (1, "s") if rounded >= 1 else (1e3, "ms") if rounded >= 1e-3 else (1e6, "µs")
    return f"{figure(rounded * scale)} {unit}"


def size(count: int | None) -> str:
    """Format a number of bytes in KiB, MiB or GiB."""
    if count is None:
        return ABSENT
    power = min(3, max(1, (count.bit_length() - 1) // 10))
    return f"{figure(count / 1024**power)} {'KMG'[power - 1]}iB"


def money(amount: float, sign: str) -> str:
    return f"{sign}{amount:,.0f}" if amount >= 100 else f"{sign}{amount:.{2 + 2 * (amount < 0.1)}f}"


def fixed(value: float | None, spec: str) -> str:
    """Format a number with a format specification such as ".1f", or None as a dash."""
    return ABSENT if value is None else format(value, spec)


def times(ratio: float) -> str:
    """Format a ratio, as in 3.1×. A ratio below 2 gets two decimals, as in 1.04×."""
    return f"{ratio:.{2 if ratio < 2 else 1}f}×"


def interval(estimate: Estimate | None) -> str:
    """Format an estimate's interval as "low to high", or as a dash if it has none."""
    if estimate is None or estimate.low is None or estimate.high is None:
        return ABSENT
    return f"{figure(estimate.low)} to {figure(estimate.high)}"


def with_interval(estimate: Estimate) -> str:
    """Format a rate and its interval, as in "41,200 samples/s (40,800 to 41,600)"."""
    bounds = "no interval" if estimate.low is None else interval(estimate)
    return f"{figure(estimate.median)} samples/s ({bounds})"


def counted(count: int, noun: str) -> str:
    """Format a count with its noun, as in "1 actor" or "4 actors"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def configuration(point: Configuration, one_process: bool = False) -> str:
    """Name a point for use in a sentence, as in "4 actors × 8 envs (epochs=2)"."""
    actors = "one process" if one_process else counted(point.actors, "actor")
    envs = f" × {counted(point.envs_per_actor, 'env')}" if point.envs_per_actor else ""
    return varied(actors + envs, point)


def varied(name: str, point: Configuration) -> str:
    """Append the point's variant to `name` in brackets, if the point has one."""
    return f"{name} ({point.variant})" if point.overrides else name


def setting(value: object) -> str:
    """Format a setting's value: a string as it is, and anything else as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def typed(settings: dict[str, Any]) -> str:
    """Format settings as command-line options, with `--backend` first."""
    words = []
    for name in sorted(settings, key=lambda name: name != "backend"):
        value = settings[name]
        if isinstance(value, bool):
            words.append(flag(name if value else f"no_{name}"))
        elif value is not None:
            words += [flag(name), setting(value)]
    return shlex.join(words)


def joined(items: Sequence[str]) -> str:
    """Join items into a list for a sentence, as in "a, b and c"."""
    return f"{', '.join(items[:-1])} and {items[-1]}" if len(items) > 1 else "".join(items)
