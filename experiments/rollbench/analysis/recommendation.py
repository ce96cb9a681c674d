"""Recommends one of a sweep's configurations, and warns if noise makes the choice uncertain."""

from collections.abc import Iterable
from statistics import fmean, stdev

from rollbench.analysis.statistics import welch
from rollbench.config.settings import Settings
from rollbench.results.common import Estimate, variant
from rollbench.results.figures import configuration, joined
from rollbench.results.sweep import Point, Recommendation

TOLERANCE = 0.05  # A median rate within this fraction of the best counts as equally good.
# Repeats are noisy if their standard deviation ÷ mean reaches this. pyperf uses the same level.
NOISY_SPREAD = 0.10

_REMEDY = "Raise --repeats or --seconds, or use a quieter machine."


def recommend(
    points: list[Point], baselines: list[Point]
) -> tuple[Recommendation | None, list[str]]:
    """Recommend the smallest configuration whose median rate is within 5% of the best.

    Also returns warnings about that choice. If the points differ in learning settings, there is no
    recommendation, because the fastest point may be the one that learns least.
    """
    candidates = measured(points)
    if not candidates or len(by_problem(points)) > 1:
        return None, []
    chosen = smallest_enough(candidates)
    baseline = max(measured(baselines), key=median, default=None)
    recommendation = Recommendation(
        **chosen.identity(),
        baseline_ratio=median(chosen) / median(baseline) if baseline else None,
    )
    return recommendation, _warnings(candidates, chosen, baseline)


def smallest_enough(rated: list[Point]) -> Point:
    """Return the point with the fewest actors, then envs, among those within 5% of the best."""
    least = (1 - TOLERANCE) * max(map(median, rated))
    enough = [point for point in rated if median(point) >= least]
    return min(enough, key=lambda point: (_size(point), -median(point)))


def problem(point: Point) -> str:
    """Return a label for the learning problem that a point solves.

    The label lists the point's varied settings that affect learning, such as the batch size. It
    omits those that affect only speed.
    """
    return variant({n: v for n, v in point.overrides.items() if Settings.changes_the_problem(n)})


def by_problem(points: Iterable[Point]) -> dict[str, list[Point]]:
    """Group points that share all the settings that affect learning."""
    groups: dict[str, list[Point]] = {}
    for point in points:
        groups.setdefault(problem(point), []).append(point)
    return groups


def measured(points: Iterable[Point]) -> list[Point]:
    """Return the points that have a measured rate, sorted by actors and then by envs per actor."""
    found = [p for p in points if p.status != "failed" and p.samples_per_second and median(p) > 0]
    return sorted(found, key=_size)


def scales_by_envs(points: Iterable[Point]) -> bool:
    """Return whether the points differ in their envs per actor, and not in their actors."""
    sizes = {_size(point) for point in points}
    return len(sizes) > 1 and len({actors for actors, _ in sizes}) == 1


def compares_actor_counts(points: Iterable[Point]) -> bool:
    """Return whether the points differ in their actors. Only then has a point a speed-up."""
    return len({point.actors for point in points}) > 1


def rate(point: Point) -> Estimate:
    """Return the samples per second of a point, which must have a measured rate."""
    assert point.samples_per_second is not None
    return point.samples_per_second


def median(point: Point) -> float:
    return rate(point).median


def _size(point: Point) -> tuple[int, int]:
    return point.actors, point.envs_per_actor


def undecided(points: Iterable[Point]) -> list[Point]:
    """Return the recommended point and its rivals, or nothing if the noise leaves it no rival."""
    if not (rated := measured(points)):
        return []
    best, chosen = max(rated, key=median), smallest_enough(rated)
    rivals = [point for point in rated if _is_rival(point, chosen, best)]
    return [chosen, *rivals] if rivals else []


def noise_warnings(points: list[Point], baseline: Point | None = None) -> list[str]:
    spreads = {configuration(point): _coefficient_of_variation(point) for point in points}
    if baseline:
        spreads["the baseline"] = _coefficient_of_variation(baseline)
    noisy = [
        f"{spread:.0%} at {name}" for name, spread in spreads.items() if spread >= NOISY_SPREAD
    ]
    text = f"The run was noisy: throughput varies between repeats by {joined(noisy)}. {_REMEDY}"
    return [text] if noisy else []


def _warnings(points: list[Point], chosen: Point, baseline: Point | None) -> list[str]:
    warnings = []
    if once := [configuration(point) for point in points if len(rate(point).values) < 2]:
        where = "" if len(once) == len(points) else f" at {joined(once)}"
        warnings.append(
            f"One repeat{where} gives no confidence interval, so the recommended configuration "
            "may have been chosen by noise. Use --repeats 5."
        )
    warnings += (noisy := noise_warnings(points, baseline))
    if rivals := [configuration(point) for point in undecided(points)[1:]]:
        warnings.append(
            f"Too noisy to decide: by the confidence intervals, {joined(rivals)} could be the "
            f"right choice instead of {configuration(chosen)}. "
            f"{'Raise --repeats.' if noisy else _REMEDY}"
        )
    return warnings


def _coefficient_of_variation(point: Point) -> float:
    values = rate(point).values
    return stdev(values) / fmean(values) if len(values) > 1 else 0.0


def _is_rival(point: Point, chosen: Point, best: Point) -> bool:
    """Return whether `point` could be the right recommendation, given the measurement noise.

    A smaller point could be, if it may be within 5% of `best`. A larger point could be, if `chosen`
    may be more than 5% slower than it. Both tests use the confidence interval of the ratio of two
    rates. Comparing the ends of two separate intervals would leave nearly every plateau undecided.
    """
    if _size(point) < _size(chosen):
        test = welch(rate(best).values, rate(point).values)
        return test is not None and test.high >= 1 - TOLERANCE
    if _size(point) > _size(chosen):
        test = welch(rate(point).values, rate(chosen).values)
        return test is not None and test.low < 1 - TOLERANCE
    return False
