"""How much of the difference between two runs the machine's own speed could account for."""

from collections.abc import Iterable

from rollbench.analysis.statistics import RatioTest, welch
from rollbench.results.micro import Case
from rollbench.results.sweep import Point


def machine_change(base: Iterable[Point | Case], new: Iterable[Point | Case]) -> RatioTest | None:
    """NEW ÷ BASE of the reference speed, or None if a run has too few measurements of it."""
    before, after = (
        [each.machine_speed for point in points for each in point.repeats if each.machine_speed]
        for points in (base, new)
    )
    return welch(before, after)


def is_explained(
    base: Point | Case, new: Point | Case, ratio: float, machine: RatioTest, threshold: float
) -> bool:
    """Whether the verdict on `ratio` could be the machine's doing."""
    # Time in which no core is at work does not depend on how fast the cores are.
    busy = max(min(1.0, getattr(each, "cores_used", None) or 1.0) for each in (base, new))
    least, most = (1 / (1 - busy + busy / speed) for speed in (machine.low, machine.high))
    if ratio < 1 - threshold:
        return ratio / least >= 1 - threshold
    if ratio > 1 + threshold:
        return ratio / most <= 1 + threshold
    # A machine that got faster can hide code that got slower, and the other way round.
    return ratio / least < 1 - threshold or ratio / most > 1 + threshold
