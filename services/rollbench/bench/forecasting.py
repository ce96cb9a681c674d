"""Forecasts for actor counts that were not measured: the lowest of the stages' ceilings."""

import math
from collections.abc import Callable
from dataclasses import replace
from statistics import median

from rollbench.bench.ceilings import Hardware, costs
from rollbench.bench.recommendation import TOLERANCE, measured
from rollbench.bench.report.figures import counted, figure
from rollbench.bench.result import Forecast, Outlook, Point
from rollbench.bench.statistics import estimate
from rollbench.core.errors import BadInput
from rollbench.core.settings import Settings
from rollbench.runtime.job import Job

Planner = Callable[[int, int], Job]

ALLOWANCE = 0.05  # added to each side of the interval, and again for each doubling of the actors
_FARTHEST = 64  # times the largest count measured
_WIDEST = 3.0  # high ÷ low
_FASTER_LEARNER = 5


class _Declined(Exception):
    """The data cannot support a forecast, for the reason in the message."""


def forecast(
    points: list[Point], envs: int, settings: Settings, plan: Planner
) -> tuple[list[Forecast], Outlook]:
    """From the points with `envs` envs per actor."""
    points = [point for point in measured(points) if point.envs_per_actor == envs]
    hosts = {h.address: h.usable_cores for p in points for r in p.repeats for h in r.hosts}
    cores = settings.forecast_cores or sum(hosts.values())
    hardware = Hardware(cores, settings.forecast_learner_speedup)
    forecasts, outlook = [], Outlook()
    for actors in sorted(set(settings.forecast)):
        try:
            basis = _basis(points, settings)
            forecasts.append(_checked(_project(basis, plan(actors, envs), hardware), points))
        except (_Declined, BadInput) as reason:
            text = str(reason).rstrip(".")
            outlook.declined.append(f"No forecast for {counted(actors, 'actor')}: {text}.")
    if forecasts:
        outlook.what_if = _what_if(basis, forecasts[-1], hardware, plan)
        speedup = hardware.learner_speedup
        outlook.assumptions = [
            f"The forecast assumes {hardware.cores:g} cores like these in all, "
            + ("this learner" if speedup == 1 else f"a learner {speedup:g}× as fast as this one")
            + ", a network as quick as loopback, and envs that share nothing but the cores."
        ]
    return forecasts, outlook


def _basis(points: list[Point], settings: Settings) -> list[Point]:
    """The points whose timers show what each stage can do with a core to itself."""
    if settings.backend == "serial":
        raise _Declined("a serial run measures neither transport nor parallel actors")
    points = [point for point in points if len(point.repeats) > 1]
    if not points:
        raise _Declined("an interval needs a point with at least 2 repeats")
    if uncrowded := [point for point in points if not point.oversubscribed]:
        return uncrowded
    # Time spent queueing for a core is known, and taken out, only for an actor's own thread.
    if settings.vectorization == "async" or not points[0].repeats[0].actors.starved:
        raise _Declined("every point was out of cores, which hides what an actor can do")
    return points[:1]


def _project(basis: list[Point], job: Job, hardware: Hardware) -> Forecast:
    repeats = range(min(len(point.repeats) for point in basis))
    each = [costs(basis, repeat, job.collector.rollout_length) for repeat in repeats]
    ceilings = [cost.ceilings(job, hardware) for cost in each]
    typical = {stage: median(rates[stage] for rates in ceilings) for stage in ceilings[0]}
    rate = estimate([min(rates.values()) for rates in ceilings])
    assert rate.low and rate.high
    widening = (1 + ALLOWANCE) ** (1 + max(0.0, math.log2(job.actors / basis[-1].actors)))
    rate.low, rate.high = rate.low / widening, rate.high * widening
    return Forecast(
        actors=job.actors,
        envs_per_actor=job.collector.envs,
        samples_per_second=rate,
        bottleneck=each[0].bottleneck(min(typical, key=typical.__getitem__)),
        ceilings=typical,
    )


def _checked(forecast: Forecast, points: list[Point]) -> Forecast:
    rate, most = forecast.samples_per_second, points[-1].actors
    if forecast.actors > _FARTHEST * most:
        raise _Declined(f"that is over {_FARTHEST} times the {most} measured")
    if rate.high and rate.low and rate.high > _WIDEST * rate.low:
        raise _Declined(
            f"the repeats vary too much ({figure(rate.low)} to {figure(rate.high)} samples/s); "
            "raise --repeats or --seconds"
        )
    return forecast


def _what_if(basis: list[Point], largest: Forecast, hardware: Hardware, plan: Planner) -> list[str]:
    """What relieving the largest forecast's limit would give, where hardware can."""
    if largest.bottleneck == "learner":
        change = f"a learner {hardware.learner_speedup * _FASTER_LEARNER:g}× as fast"
        better = replace(hardware, learner_speedup=hardware.learner_speedup * _FASTER_LEARNER)
    elif largest.bottleneck == "cpu":
        others = min(rate for stage, rate in largest.ceilings.items() if stage != "cpu")
        better = replace(
            hardware, cores=math.ceil(hardware.cores * others / largest.ceilings["cpu"])
        )
        change = f"{better.cores:g} cores"
    else:
        return []

    def project(actors: int) -> Forecast:
        return _project(basis, plan(actors, largest.envs_per_actor), better)

    best = project(largest.actors)
    wanted = (1 - TOLERANCE) * best.samples_per_second.median
    enough = math.ceil(largest.actors * wanted / best.ceilings["actors"])
    try:
        paying = project(min(enough, largest.actors))
    except BadInput:  # a count that does not divide the batch, under a lag bound of 0
        paying = best
    return [
        f"With {change}, {counted(paying.actors, 'actor')} would pay, "
        f"for about {figure(paying.samples_per_second.median)} samples/s."
    ]
