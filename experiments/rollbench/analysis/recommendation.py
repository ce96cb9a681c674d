"""Which configuration to use, and whether the measurements can tell."""

from collections.abc import Iterable
from statistics import fmean, stdev

from rollbench.analysis.statistics import welch
from rollbench.config.settings import Settings
from rollbench.results.common import Estimate, variant
from rollbench.results.figures import configuration, joined
from rollbench.results.sweep import Point, Recommendation

TOLERANCE = 0.05  # how far below the best median still counts as the best
NOISY_SPREAD = 0.10  # standard deviation over mean; pyperf warns at the same level

_REMEDY = "Raise --repeats or --seconds, or use a quieter machine."


def recommend(
    points: list[Point], baselines: list[Point]
) -> tuple[Recommendation | None, list[str]]:
    """The smallest configuration within 5% of the best median, and warnings about that choice.

    There is none across learning problems, since the fastest may be the one that learns least.
    """
    candidates = measured(points)
    if not candidates or len(by_problem(points)) > 1:
        return None, []
    best, chosen = max(candidates, key=median), smallest_enough(candidates)
    baseline = max(measured(baselines), key=median, default=None)
    recommendation = Recommendation(
        **chosen.identity(),
        baseline_ratio=median(chosen) / median(baseline) if baseline else None,
    )
    return recommendation, _warnings(candidates, chosen, best, baseline)


def smallest_enough(rated: list[Point]) -> Point:
    least = (1 - TOLERANCE) * max(map(median, rated))
    enough = [point for point in rated if median(point) >= least]
    return min(enough, key=lambda point: (_size(point), -median(point)))


def problem(point: Point) -> str:
    """Its variant, without the settings that change the speed alone."""
    return variant({n: v for n, v in point.overrides.items() if Settings.changes_the_problem(n)})


def by_problem(points: Iterable[Point]) -> dict[str, list[Point]]:
    groups: dict[str, list[Point]] = {}
    for point in points:
        groups.setdefault(problem(point), []).append(point)
    return groups


def measured(points: Iterable[Point]) -> list[Point]:
    """The points that have a rate, smallest configuration first."""
    found = [p for p in points if p.status != "failed" and p.samples_per_second and median(p) > 0]
    return sorted(found, key=_size)


def rate(point: Point) -> Estimate:
    """The samples per second of a point that `measured` returned."""
    assert point.samples_per_second is not None
    return point.samples_per_second


def median(point: Point) -> float:
    return rate(point).median


def _size(point: Point) -> tuple[int, int]:
    return point.actors, point.envs_per_actor


def _warnings(points: list[Point], chosen: Point, best: Point, baseline: Point | None) -> list[str]:
    warnings = []
    if once := [configuration(point) for point in points if len(rate(point).values) < 2]:
        where = "" if len(once) == len(points) else f" at {joined(once)}"
        warnings.append(
            f"One repeat{where} gives no interval, so noise may have made this choice. "
            "Use --repeats 5."
        )

    spreads = {configuration(point): _spread(point) for point in points}
    if baseline:
        spreads["the baseline"] = _spread(baseline)
    if noisy := [f"{s:.0%} at {name}" for name, s in spreads.items() if s >= NOISY_SPREAD]:
        warnings.append(f"The run was noisy: repeats vary by {joined(noisy)}. {_REMEDY}")

    if rivals := [configuration(point) for point in points if _is_rival(point, chosen, best)]:
        warnings.append(
            f"Too noisy to decide: the intervals leave {joined(rivals)} open as well as "
            f"{configuration(chosen)}. {'Raise --repeats.' if noisy else _REMEDY}"
        )
    return warnings


def _spread(point: Point) -> float:
    values = rate(point).values
    return stdev(values) / fmean(values) if len(values) > 1 else 0.0


def _is_rival(point: Point, chosen: Point, best: Point) -> bool:
    """Whether the rule could pick `point` instead, for true rates that the data allow.

    This takes the interval of the ratio. Setting the ends of two separate intervals against
    each other would call nearly every plateau undecided.
    """
    if _size(point) < _size(chosen):
        test = welch(rate(best).values, rate(point).values)
        return test is not None and test.high >= 1 - TOLERANCE
    if _size(point) > _size(chosen):
        test = welch(rate(point).values, rate(chosen).values)
        return test is not None and test.low < 1 - TOLERANCE
    return False
