"""Writes a sweep's answer: which point to use, what limits it, and what more actors would gain."""

import math
from dataclasses import replace

from rollbench.analysis.compare.time_to_target import overlap
from rollbench.analysis.recommendation import (
    TOLERANCE,
    by_problem,
    measured,
    median,
    problem,
    rate,
    recommend,
    scales_by_envs,
    undecided,
)
from rollbench.config.settings import Settings
from rollbench.core.metrics.sizing import Sizing
from rollbench.report.text import printable
from rollbench.results.common import Estimate
from rollbench.results.figures import (
    configuration,
    counted,
    figure,
    joined,
    size,
    times,
    typed,
    with_interval,
)
from rollbench.results.sweep import Bottleneck, Forecast, Point, SweepResult

_LIMITS: dict[Bottleneck, str] = {
    "env": "the environment",
    "inference": "inference",
    "transport": "transport",
    "replay": "the replay",
    "learner": "the learner",
    "policy_lag": "the policy-lag bound",
    "cpu": "the CPU cores",
    "straggler": "waiting for the slowest env",
    "vectorization": "the vectorization",
}
_CEILINGS = {
    "shared": "what the envs share",
    "network": "the network's bandwidth",
    "inference": "the inference server",
    "shards": "the replay's shards",
}
_NOT_FOR_LACK_OF_ACTORS = ("cpu", "learner", "replay", "policy_lag")
_UNFINISHED = {
    "running": "The sweep has not finished",
    "interrupted": "The sweep was interrupted",
    "failed": "The sweep failed",
}


def answer(result: SweepResult) -> list[str]:
    """Return the answer as plain sentences that are safe to print, with one topic on each line."""
    chosen = recommended_point(result)
    if measured(result.points) and len(by_problem(result.points)) > 1:
        lines = [*_each_problem(result), _gaps(result)]
    elif chosen is None:
        opening = _UNFINISHED.get(result.status, "The sweep ended")
        lines = [f"{opening}, and no point was measured, so there is no recommendation."]
    else:
        lines = [*_choice(result, chosen), _other_variants(result, chosen)]
        lines += [_scaling(result, chosen), _gaps(result)]
    lines += forecast_lines(result)
    lines += _time_to_target(result, chosen)
    if chosen and chosen.verdict:  # The advice comes last, so that its command follows it.
        lines.append(chosen.verdict.advice)
    return [printable(line) for line in lines if line]


def next_command(result: SweepResult) -> str | None:
    """Return the command that follows the advice for the recommended point, if there is one."""
    chosen = recommended_point(result)
    return chosen.verdict.command if chosen and chosen.verdict else None


def recommended_point(result: SweepResult) -> Point | None:
    """Return the point that the result recommends, or else the best point measured so far."""
    points = {point.key: point for point in measured(result.points)}
    choice = result.recommendation
    if choice is None or choice.key not in points:
        choice, _ = recommend(result.points, result.baselines)
    return points[choice.key] if choice else None


def _each_problem(result: SweepResult) -> list[str]:
    """Recommend a point for each variant, when the variants differ in the learning problem."""
    names = [name for name in result.points[0].overrides if Settings.changes_the_problem(name)]
    opening = (
        f"{joined(names)} {'changes' if len(names) == 1 else 'change'} the learning problem, so no "
        "value is recommended over another: a faster one may learn less from each sample."
    )
    if result.config.get("target_return") is None:
        opening += " With --target-return, the sweep times how long each takes to reach it."
    lines = [opening]
    for name, points in by_problem(result.points).items():
        baselines = [each for each in result.baselines if problem(each) == name]
        part = result.model_copy(update={"points": points, "baselines": baselines})
        if chosen := recommended_point(part):
            lines.append(f"With {name}, u{_choice(part, chosen)[0][1:]}")
    return lines


def _other_variants(result: SweepResult, chosen: Point) -> str:
    """Say how fast each other variant's best point is, relative to the recommended point."""
    fastest = {p.variant: p for p in sorted(measured(result.points), key=median)}
    others = [
        f"{name} gives {times(median(point) / median(chosen))} that"
        + ("" if _below(rate(point), rate(chosen)) else ", which may be noise")
        for name, point in fastest.items()
        if name != chosen.variant
    ]
    return f"At its best, {'; '.join(others[::-1])}." if others else ""


def noise_doubt(points: list[Point]) -> str:
    """Return a sentence to follow the recommendation, if noise may have chosen it."""
    if not (rivals := [configuration(point) for point in undecided(points)[1:]]):
        return ""
    return f" The noise is too large to rule out {rivals[0] if len(rivals) == 1 else 'others'}."


def _choice(result: SweepResult, chosen: Point) -> list[str]:
    """Recommend the chosen point, or a single process if Ray is not clearly faster."""
    use = f"Use {configuration(chosen)}: {with_interval(rate(chosen))}"
    baseline = max(measured(result.baselines), key=median, default=None)
    doubt = noise_doubt(result.points)
    if _is_serial(result, chosen):
        return [f"{use}, all in one process.{doubt}"]
    if baseline is None:
        return [f"{use}.{doubt}"]
    ratio = median(chosen) / median(baseline)
    if ratio >= 1 + TOLERANCE:
        return [f"{use}, {times(ratio)} one process.{doubt}"]
    slower = ratio < 1 - TOLERANCE or (ratio < 1 and _below(rate(chosen), rate(baseline)))
    speed = {n: v for n, v in baseline.changes().items() if not Settings.changes_the_problem(n)}
    return [
        f"Use one process, with {typed(speed | {'backend': 'serial'})}: "
        f"{with_interval(rate(baseline))}.",
        f"Ray is {'slower' if slower else 'no faster'} here. Its best choice, "
        f"{configuration(chosen)}, gives {with_interval(rate(chosen))}, "
        f"{times(ratio)} one process.",
    ]


def _gaps(result: SweepResult) -> str:
    """Say what the recommendation could not consider: failed, pending and unfinished points."""
    sentences = []
    if result.status != "complete":
        sentences.append(f"{_UNFINISHED[result.status]}, so this answer uses partial data.")
    for status, outcome in (("failed", "Failed"), ("pending", "Not measured")):
        if names := [configuration(point) for point in result.points if point.status == status]:
            sentences.append(f"{outcome}: {joined(names)}.")
    return " ".join(sentences)


def _scaling(result: SweepResult, chosen: Point) -> str:
    """Describe how throughput changes with the number of actors, and what limits it."""
    points = [point for point in measured(result.points) if point.variant == chosen.variant]
    if scales_by_envs(point for point in result.points if point.variant == chosen.variant):
        knee = _knee(chosen, points)
        # The recommendation may be one process, whose own knee can lie elsewhere.
        return f"On Ray, {knee[:1].lower()}{knee[1:]}" if result.baselines and knee else knee
    serial = _is_serial(result, chosen)
    # The fastest point at each larger count, whatever its envs per actor.
    larger = {p.actors: p for p in sorted(points, key=median) if p.actors > chosen.actors}
    if serial:
        trend = "Serial actors take turns, so this sweep does not show parallel scaling."
    elif larger:
        trend = _plateau(chosen, [larger[actors] for actors in sorted(larger)])
    elif any(p.status == "failed" and p.actors > chosen.actors for p in result.points):
        trend = ""
    else:
        trend = _rise(chosen, points)

    # The next larger point's verdict explains why more actors did not help.
    limited = larger[min(larger)] if larger and not serial else chosen
    if limited.verdict is None:
        return trend
    evidence = limited.verdict.evidence
    if len(larger) > 1 and not serial:
        opening = evidence[:1] if evidence[1:2].isupper() else evidence[:1].lower()
        evidence = f"At {counted(limited.actors, 'actor')}, {opening}{evidence[1:]}"
    return f"{trend} {evidence}".strip()


def _knee(chosen: Point, points: list[Point]) -> str:
    """Describe how throughput changes with the number of envs, and what limits it."""
    smallest, largest, envs = points[0], points[-1], f"{chosen.envs_per_actor:,} envs"
    if len(points) == 1:
        trend = ""
    elif chosen is largest:
        gain = median(chosen) / median(points[-2]) - 1
        verb = "was" if _below(rate(points[-2]), rate(chosen)) else "may have been"
        trend = (
            f"Throughput {verb} still rising at {envs}, the most measured: {gain:.0%} above "
            f"{points[-2].envs_per_actor:,}."
        )
        if (sizing := chosen.sizing) and not _has_room_for_twice(sizing):
            trend += " More envs need a larger --batch-size, which changes the learning problem."
    else:
        others = f"{largest.envs_per_actor:,} give {times(median(largest) / median(chosen))} that"
        if chosen is smallest:
            trend = f"The knee is at or below {envs}, the fewest measured: {others}."
        else:
            trend = (
                f"The knee is at {envs}: {smallest.envs_per_actor:,} give "
                f"{times(median(smallest) / median(chosen))} that rate, and {others}."
            )
    if needed := chosen.env_memory_bytes:
        trend += f" The {envs} and their rollout need {size(needed)} on their device."
    return f"{trend} {chosen.verdict.evidence if chosen.verdict else ''}".strip()


def _has_room_for_twice(sizing: Sizing) -> bool:
    return replace(sizing, columns=2 * sizing.columns).fits


def _plateau(chosen: Point, larger: list[Point]) -> str:
    """Say which larger actor counts are slower than the chosen point, and which are no faster."""
    groups: dict[str, list[str]] = {"no faster": [], "slower": []}
    for point in larger:
        behind = median(point) < (1 - TOLERANCE) * median(chosen)
        slower = behind and _below(rate(point), rate(chosen))
        groups["slower" if slower else "no faster"].append(f"{point.actors:,}")
    return " ".join(
        f"{joined(counts)} actors {'is' if len(counts) == 1 else 'are'} {outcome}."
        for outcome, counts in groups.items()
        if counts
    )


def _rise(chosen: Point, points: list[Point]) -> str:
    """Say whether throughput was still rising at the chosen point, which has the most actors."""
    fewer = [point for point in points if point.actors < chosen.actors]
    if not fewer:
        return "One actor count shows nothing about scaling; give --actors a list."
    previous = max(fewer, key=lambda p: (p.envs_per_actor == chosen.envs_per_actor, p.actors))
    gain = median(chosen) / median(previous) - 1
    if gain < TOLERANCE:
        return f"Throughput was levelling off at {chosen.actors:,} actors, the most measured."
    clear = _below(rate(previous), rate(chosen))
    if chosen.bottleneck in _NOT_FOR_LACK_OF_ACTORS:
        flattening = gain < 0.75 * (chosen.actors / previous.actors - 1)
        return (
            f"{chosen.actors:,} actors, the most measured, gave {gain:.0%} more than "
            f"{previous.actors:,}{'' if clear else ', which may be noise'}."
        ) + " Expect little from more actors alone." * flattening
    verb = "was" if clear else "may have been"
    return (
        f"Throughput {verb} still rising at {chosen.actors:,} actors, the most measured: "
        f"{gain:.0%} above {counted(previous.actors, 'actor')}."
    )


def on_cores(result: SweepResult, each: Forecast) -> str:
    """Return " on N cores" if the forecasts are for several core counts, or else nothing."""
    return f" on {each.cores:g} cores" if len({f.cores for f in result.forecast}) > 1 else ""


def forecast_lines(result: SweepResult) -> list[str]:
    several = len({each.key[1:] for each in result.points}) > 1
    lines = [
        f"Forecast: {configuration(each) if several else counted(each.actors, 'actor')}"
        f"{on_cores(result, each)} {'gives' if each.actors == 1 else 'give'} "
        f"{with_interval(each.samples_per_second)}, limited by {_limit(each)}."
        for each in result.forecast
    ]
    outlook = result.outlook
    if (check := outlook.backtest) and lines:
        lines.append(
            f"As a check, the smaller points alone forecast {figure(check.forecast)} samples/s for "
            f"{check.actors:,} actors, which measured {figure(check.measured)}: "
            f"an error of {check.forecast / check.measured - 1:+z.0%}."
        )
    return [*lines, *outlook.what_if, *outlook.declined, " ".join(outlook.assumptions)]


def _limit(forecast: Forecast) -> str:
    lowest = min(forecast.ceilings, key=forecast.ceilings.__getitem__)
    return _CEILINGS.get(lowest) or _LIMITS[forecast.bottleneck]


def _time_to_target(result: SweepResult, chosen: Point | None) -> list[str]:
    trained = [(point, point.time_to_target) for point in result.points if point.time_to_target]
    if not trained:
        return []
    wanted = result.config.get("target_return")
    target = f"a return of {wanted:,g}" if isinstance(wanted, int | float) else "the target"
    soonest, best = min(
        trained,
        key=lambda pair: (
            math.inf if pair[1].seconds is None else pair[1].seconds,
            pair[0] is not chosen,
        ),
    )
    if best.seconds is None:
        line = f"No point reached {target} with most of its seeds; raise --max-steps."
    else:
        samples = "" if best.samples is None else f" and {figure(best.samples)} samples"
        line = (
            f"Soonest to {target}: {configuration(soonest)}, in {figure(best.seconds)} s{samples}, "
            f"at a policy lag of {best.policy_lag:.1f}."
        )
        if chosen and chosen is not soonest:
            line += f" That is not the recommended {configuration(chosen)}, {_arrival(chosen)}."
            if chosen.time_to_target and overlap(best, chosen.time_to_target):
                line += " Their seeds' times overlap, so that may be chance."
    missed = [
        f"{'seed' if len(each.missed_seeds) == 1 else 'seeds'} "
        f"{joined([str(seed) for seed in each.missed_seeds])} at {configuration(point)}"
        for point, each in trained
        if each.missed_seeds
    ]
    return [line, f"Missed the target: {'; '.join(missed)}." if missed else ""]


def _arrival(point: Point) -> str:
    if point.time_to_target is None:
        return "which was not trained"
    if point.time_to_target.seconds is None:
        return "where most seeds missed the target"
    return f"which took {figure(point.time_to_target.seconds)} s"


def _below(lower: Estimate, upper: Estimate) -> bool:
    """Return whether the first estimate's interval lies entirely below the second's."""
    return lower.high is not None and upper.low is not None and lower.high < upper.low


def _is_serial(result: SweepResult, point: Point) -> bool:
    return (result.config | point.overrides).get("backend") == "serial"
