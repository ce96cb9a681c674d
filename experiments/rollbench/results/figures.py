"""How numbers and configurations are written, the same in every output."""

import json
import math
import shlex
from collections.abc import Sequence
from typing import Any

from rollbench.core.options.declaration import flag
from rollbench.results.common import Configuration, Estimate

ABSENT = "–"


def figure(value: float | None) -> str:
    """Three significant digits, since no measurement here supports more: 41,200 or 0.318."""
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
    """Of bytes."""
    if count is None:
        return ABSENT
    power = min(3, max(1, (count.bit_length() - 1) // 10))
    return f"{figure(count / 1024**power)} {'KMG'[power - 1]}iB"


def money(amount: float, sign: str) -> str:
    return f"{sign}{amount:,.0f}" if amount >= 100 else f"{sign}{amount:.{2 + 2 * (amount < 0.1)}f}"


def fixed(value: float | None, spec: str) -> str:
    return ABSENT if value is None else format(value, spec)


def times(ratio: float) -> str:
    """A factor, with a second decimal near 1, where it decides which side is ahead."""
    return f"{ratio:.{2 if ratio < 2 else 1}f}×"


def interval(estimate: Estimate | None) -> str:
    if estimate is None or estimate.low is None or estimate.high is None:
        return ABSENT
    return f"{figure(estimate.low)} to {figure(estimate.high)}"


def with_interval(estimate: Estimate) -> str:
    bounds = "no interval" if estimate.low is None else interval(estimate)
    return f"{figure(estimate.median)} samples/s ({bounds})"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def configuration(point: Configuration, one_process: bool = False) -> str:
    actors = "one process" if one_process else counted(point.actors, "actor")
    envs = f" × {counted(point.envs_per_actor, 'env')}" if point.envs_per_actor else ""
    return varied(actors + envs, point)


def varied(name: str, point: Configuration) -> str:
    return f"{name} ({point.variant})" if point.overrides else name


def setting(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def typed(settings: dict[str, Any]) -> str:
    """As they would be typed. The backend comes first."""
    words = []
    for name in sorted(settings, key=lambda name: name != "backend"):
        value = settings[name]
        if isinstance(value, bool):
            words.append(flag(name if value else f"no_{name}"))
        elif value is not None:
            words += [flag(name), setting(value)]
    return shlex.join(words)


def joined(items: Sequence[str]) -> str:
    """A list in prose: "a, b and c"."""
    return f"{', '.join(items[:-1])} and {items[-1]}" if len(items) > 1 else "".join(items)
