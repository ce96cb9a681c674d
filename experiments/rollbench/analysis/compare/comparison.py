"""Implements the regression gate: tests whether a run, NEW, is slower than a reference, BASE."""

import os
from collections.abc import Iterable
from statistics import geometric_mean
from typing import Any, Literal

from pydantic import BaseModel, computed_field

from rollbench.analysis.compare.cost_changes import (
    CostChange,
    cost_changes,
    function_costs,
    phase_costs,
)
from rollbench.analysis.compare.differences import Difference, differences_between
from rollbench.analysis.statistics import RatioTest, holm, positive, welch
from rollbench.core.errors import BadInput
from rollbench.results import store
from rollbench.results.ab import AbResult
from rollbench.results.common import Change, Configuration, Estimate
from rollbench.results.figures import configuration
from rollbench.results.measure import MeasuredPoint
from rollbench.results.micro import Case, MicroResult
from rollbench.results.profile import PROFILED, ProfileResult
from rollbench.results.sweep import Point, SweepResult
from rollbench.results.training import TrainResult
from rollbench.results.tune import TuneResult

SIGNIFICANCE = 0.01

Comparable = SweepResult | MicroResult | ProfileResult
# A key matches a measurement across runs. A sweep's point has (actors, envs per actor), plus its
# variant if it has one. A benchmark case has (suite, name).
Key = tuple[int, int] | tuple[int, int, str] | tuple[str, str]


class _RateComparison(BaseModel):
    """The comparison of one rate that appears in both runs, BASE and NEW.

    `change` is "failed" if BASE has a rate and NEW failed to measure one.
    """

    base: Estimate | None
    new: Estimate | None
    change: Change = "inconclusive"
    ratio: float | None = None  # The geometric mean of NEW's rates ÷ that of BASE's.
    low: float | None = None  # `low` and `high` are a 95% confidence interval for the ratio.
    high: float | None = None
    p_value: float | None = None  # Two-sided, and Holm-corrected for the number of points.
    error: str | None = None  # The error that NEW recorded, if any.
    # True if the change is inconclusive because a change in the machine's speed could explain it.
    drifted: bool = False
    phases: list[CostChange] = []  # The phases whose time per sample changed, if the rate did.
    functions: list[
        CostChange
    ] = []  # The same for the user's functions, if the runs were profiled.


class PointComparison(_RateComparison, Configuration):
    """The comparison of one sweep point's samples per second between two runs."""


class CaseComparison(_RateComparison):
    """The comparison of one micro-benchmark, profile or `ab` case between two runs."""

    suite: str
    name: str


class Comparison(BaseModel):
    """The result of comparing two runs: a verdict for each rate, and how the setups differ."""

    kind: Literal["sweep", "measure", "micro", "profile", "ab"] = "sweep"
    threshold: float
    env: str
    points: list[PointComparison | CaseComparison]  # Points for sweeps, and cases for other runs.
    only_in_base: list[Key]
    only_in_new: list[Key]
    differences: list[Difference]
    warnings: list[str]
    # The machine's speed on a fixed reference workload, as NEW ÷ BASE.
    machine_ratio: float | None = None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def regressed(self) -> bool:
        return any(point.change in ("slower", "failed") for point in self.points)

    @property
    def inconclusive(self) -> bool:
        return any(point.change == "inconclusive" for point in self.points)


def compare(
    base: Comparable | str | os.PathLike[str],
    new: Comparable | str | os.PathLike[str],
    *,
    threshold: float = 0.05,
) -> Comparison:
    """Compare two sweeps point by point, or two micro-benchmarks or profiles case by case.

    `threshold` is the smallest relative change that matters: 0.05 means 5%.
    """
    check_threshold(threshold)
    base, new = _comparable(base, "BASE"), _comparable(new, "NEW")
    if base.kind != new.kind:
        raise BadInput(
            f"BASE is a {base.kind} result and NEW is a {new.kind} result: "
            "give two of a kind, such as two sweeps"
        )
    before, after = _measurements_by_key(base), _measurements_by_key(new)
    pairs = [(before[key], after[key]) for key in before if key in after]
    if not pairs:
        shared = "sweeps have no point" if isinstance(new, SweepResult) else "runs have no case"
        raise BadInput(
            f"the {shared} in common: BASE has {_listing(base)}; NEW has {_listing(new)}"
        )

    points = [_compare_point(old, point, new.status == "failed") for old, point in pairs]
    tested = [(point, point.p_value) for point in points if point.p_value is not None]
    for (point, _), p_value in zip(tested, holm([p for _, p in tested]), strict=True):
        point.p_value = p_value
        assert point.ratio and point.low is not None and point.high
        point.change = judge(RatioTest(point.ratio, point.low, point.high, p_value), threshold)

    machine = _machine_change(*zip(*pairs, strict=True))
    for point, (old, now) in zip(points, pairs, strict=True):
        if point.ratio is None or point.change == "inconclusive":
            continue
        if machine and _machine_could_explain(old, now, point, machine, threshold):
            point.change, point.drifted = "inconclusive", True
        elif point.change != "no change":
            slower = point.change == "slower"
            point.phases = cost_changes(phase_costs(base, old), phase_costs(new, now), slower)
            point.functions = cost_changes(
                function_costs(base, old), function_costs(new, now), slower
            )

    differences = differences_between(base, new)
    warnings = _run_warnings(base, new, differences) + _point_warnings(pairs)
    if machine and judge(machine, threshold) in ("slower", "faster"):
        warnings.append(
            f"In NEW, the machine ran a fixed reference workload at {machine.ratio:.2f} times "
            "its speed in BASE."
        )
    return Comparison(
        kind=new.kind,
        threshold=threshold,
        env=str(new.config.get("env", "")),
        points=points,
        only_in_base=[key for key in before if key not in after],
        only_in_new=[key for key in after if key not in before],
        differences=differences,
        warnings=warnings,
        machine_ratio=machine.ratio if machine else None,
    )


def check_threshold(threshold: float) -> None:
    if not 0 <= threshold < 1:
        raise BadInput(
            f"the threshold must be a fraction below 1, such as 0.05 for 5% (got {threshold})"
        )


def title(item: Point | Case | PointComparison | CaseComparison) -> str:
    if isinstance(item, Case | CaseComparison):
        return f"{item.suite}: {item.name}"
    return configuration(item)


def _comparable(source: store.Stored | str | os.PathLike[str], side: str) -> Comparable:
    result = store.load(source) if isinstance(source, str | os.PathLike) else source
    if isinstance(result, TrainResult):
        raise BadInput(f"{side} is a train result, which has no repeats to compare")
    if isinstance(result, AbResult):
        raise BadInput(
            f"{side} is an ab result, which is a comparison already: "
            "show it with `rollbench report`"
        )
    if isinstance(result, TuneResult):
        raise BadInput(
            f"{side} is a tune result, which cannot be compared: run a sweep with its best.yaml, "
            "and compare that sweep instead"
        )
    return result


def _measurements_by_key(result: Comparable) -> dict[Key, Point | Case]:
    if isinstance(result, SweepResult):
        points = sorted(result.points, key=lambda point: point.key[:2])
        return {point.key if point.overrides else point.key[:2]: point for point in points}
    return {(case.suite, case.name): case for case in result.cases if case.name != PROFILED}


def _listing(result: Comparable) -> str:
    return ", ".join(map(title, _measurements_by_key(result).values())) or "none"


def _estimate(point: Point | Case) -> Estimate | None:
    return point.per_second if isinstance(point, Case) else point.samples_per_second


def _rates(point: Point | Case) -> list[float]:
    """Return the rate of each repeat of a point.

    The list is empty if the point failed, made no progress or has not run.
    """
    estimate = _estimate(point)
    if estimate is None or point.status == "failed":
        return []
    rates = estimate.values or [estimate.median]
    return rates if positive(rates) else []


def _compare_point(
    base: Point | Case, new: Point | Case, new_run_failed: bool
) -> PointComparison | CaseComparison:
    before, after = _rates(base), _rates(new)
    shared: dict[str, Any] = {
        "base": _estimate(base) if before else None,
        "new": _estimate(new) if after else None,
        "error": new.error,
    }
    point = (
        CaseComparison(suite=new.suite, name=new.name, **shared)
        if isinstance(new, Case)
        else PointComparison(**new.identity(), **shared)
    )
    if before and not after and (new.status != "pending" or new_run_failed):
        point.change = "failed"
    elif test := welch(before, after):
        point.ratio, point.low, point.high = test.ratio, test.low, test.high
        point.p_value = test.p_value
    elif before and after:
        point.ratio = geometric_mean(after) / geometric_mean(before)
    return point


def judge(test: RatioTest, threshold: float) -> Change:
    """Classify a NEW ÷ BASE ratio as slower, faster, no change or inconclusive.

    Slower and faster need p < 0.01 and a ratio outside 1 ± `threshold`. No change needs the whole
    confidence interval inside 1 ± `threshold`.
    """
    if test.p_value < SIGNIFICANCE and test.ratio < 1 - threshold:
        return "slower"
    if test.p_value < SIGNIFICANCE and test.ratio > 1 + threshold:
        return "faster"
    # A test that is not significant does not prove equality, so this is an equivalence test.
    if 1 - threshold <= test.low and test.high <= 1 + threshold:
        return "no change"
    return "inconclusive"


def _machine_change(base: Iterable[Point | Case], new: Iterable[Point | Case]) -> RatioTest | None:
    """Test whether the machine's speed on a fixed reference workload differs between two runs.

    Returns NEW ÷ BASE, or None if either run has fewer than two such measurements.
    """
    before, after = (
        [
            each.machine_speed
            for point in points
            for each in (point.runs if isinstance(point, MeasuredPoint) else point.repeats)
            if each.machine_speed
        ]
        for points in (base, new)
    )
    return welch(before, after)


def _machine_could_explain(
    base: Point | Case,
    new: Point | Case,
    found: _RateComparison,
    machine: RatioTest,
    threshold: float,
) -> bool:
    """Return whether a change in the machine's speed could account for a point's verdict.

    If the machine ran at `speed` times its BASE speed and a fraction `busy` of the time is CPU
    work, Amdahl's law predicts a rate ratio of 1 ÷ (1 − busy + busy ÷ speed).
    """
    assert found.ratio and found.low is not None and found.high
    # Time in which no core is at work does not depend on how fast the cores are.
    busy = max(min(1.0, getattr(each, "cores_used", None) or 1.0) for each in (base, new))
    least, likely, most = (
        1 / (1 - busy + busy / speed) for speed in (machine.low, machine.ratio, machine.high)
    )
    if found.change == "slower":
        return found.ratio / least >= 1 - threshold or found.high / likely >= 1
    if found.change == "faster":
        return found.ratio / most <= 1 + threshold or found.low / likely <= 1
    # For "no change": a faster machine can hide slower code, and a slower machine faster code.
    return found.ratio / least < 1 - threshold or found.ratio / most > 1 + threshold


def _run_warnings(base: Comparable, new: Comparable, differences: list[Difference]) -> list[str]:
    warnings = []
    groups = {each.name.split(".")[0] for each in differences if each.affects_speed}
    nouns = {"machine": "machines", "threads": "thread counts", "config": "settings"}
    for group, noun in nouns.items():
        if group in groups:
            warnings.append(f"The {noun} differ between the runs, which can change the speed.")
    if "user_code" in groups:
        warnings.append("Your own code differs between the runs.")
    for side, result in (("BASE", base), ("NEW", new)):
        if result.status != "complete":
            warnings.append(f"{side} is not complete: its status is {result.status}.")
    return warnings


def _inference(point: Point) -> str:
    """Say where a point's network ran. Each variant of a sweep may have chosen another mode."""
    is_central = point.sizing is not None and point.sizing.inference != "actor"
    return "centrally" if is_central else "in the actors"


def _point_warnings(pairs: list[tuple[Point | Case, Point | Case]]) -> list[str]:
    concerns: dict[str, list[str]] = {}
    for base, new in pairs:
        found = []
        for side, point in (("BASE", base), ("NEW", new)):
            if not _rates(point):
                found.append(f"{side} has no measured rate")
            elif len(_rates(point)) == 1:
                found.append(
                    f"{side} has one repeat, too few for a significance test (raise --repeats)"
                )
            if point.status == "degraded":
                found.append(f"{side} was degraded by an actor restart")
        if isinstance(base, Point) and isinstance(new, Point):
            if base.oversubscribed != new.oversubscribed and _rates(base) and _rates(new):
                found.append(f"Only {'BASE' if base.oversubscribed else 'NEW'} was oversubscribed")
            if base.rollout_length != new.rollout_length:
                found.append("The rollout lengths differ")
            if (before := _inference(base)) != (after := _inference(new)):
                found.append(f"Inference ran {before} in BASE and {after} in NEW")
        for concern in found:
            concerns.setdefault(concern, []).append(title(new))
    return [f"{concern} at {', '.join(names)}." for concern, names in concerns.items()]
