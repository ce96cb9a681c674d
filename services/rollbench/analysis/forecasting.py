"""Forecasts for actor counts that were not measured, checked against those that were."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from typing import Any

from rollbench.analysis.ceilings import Hardware, Projection, project
from rollbench.analysis.costs import Costs, Findings, costs
from rollbench.analysis.recommendation import TOLERANCE, median
from rollbench.analysis.statistics import estimate
from rollbench.config.job import Job
from rollbench.config.settings import Settings
from rollbench.core.errors import BadInput
from rollbench.core.measurements import machines
from rollbench.results.common import Estimate
from rollbench.results.figures import counted, duration, figure, size
from rollbench.results.sweep import Backtest, Forecast, Outlook

Planner = Callable[[Mapping[str, Any]], Job]  # from a point's overrides

# The model's own error, on a log scale. docs/performance.md has the coverage that these give.
_PER_DOUBLING = 0.03  # of the actors, beyond the most measured; and once in any case
_COMPUTING = 0.15  # where the limit is the speed of a core
_HAND_OVER = 2.5e-4  # seconds that a queue may lose between two samples, as a process wakes
_UNCHECKED = 0.15  # in place of the backtest's error, with one actor count

_POOR_BACKTEST = 1.5  # the factor by which it may miss
_FARTHEST = 64  # times the largest count measured
_WIDEST = 3.0  # high ÷ low
_FASTER_LEARNER = 5


class _Declined(Exception):
    """The data cannot support a forecast, for the reason in the message."""


def forecast(
    findings: Findings, settings: Settings, plan: Planner
) -> tuple[list[Forecast], Outlook]:
    forecasts, outlook, model = [], Outlook(), None
    for actors in sorted(set(settings.forecast)):
        try:
            model = model or _Model(findings, settings, plan)
            outlook.backtest = model.backtest
            forecasts.append(model.forecast(actors))
        except (_Declined, BadInput) as reason:
            text = str(reason).rstrip(".")
            outlook.declined.append(f"No forecast for {counted(actors, 'actor')}: {text}.")
    if model and forecasts:
        outlook.what_if, outlook.assumptions = model.what_if(forecasts[-1]), model.assumptions()
    return forecasts, outlook


class _Model:
    def __init__(self, findings: Findings, settings: Settings, plan: Planner) -> None:
        if settings.backend == "serial":
            raise _Declined("a serial run measures neither transport nor parallel actors")
        points = [point for point in findings.points if len(point.repeats) > 1]
        if not points:
            raise _Declined("an interval needs a point with at least 2 repeats")
        self._findings, self._largest = replace(findings, points=points), points[-1]
        self._plan = cache(lambda actors: plan(points[0].changes() | {"actors": actors}))
        used = machines(self._largest.repeats[-1].hosts)
        cores = sum(machine.usable_cores for machine in used)
        whole = sum(machine.usable_cores / machine.threads_per_core for machine in used)
        self._measured_on = Hardware(cores, cores / whole, link=findings.link)
        self._hardware = replace(
            self._measured_on,
            cores=settings.forecast_cores or cores,
            learner_speedup=settings.forecast_learner_speedup,
        )
        # Time spent queueing for a core is known, and taken out, only for an actor's own thread.
        first = points[0].repeats[0].actors
        self._crowding_hidden = all(point.oversubscribed for point in points) and (
            settings.vectorization in ("threads", "async") or not first.starved
        )
        self.backtest = None
        if len(points) > 1:
            smaller = replace(findings, points=points[:-1])
            told = self._project(self._largest.actors, self._measured_on, smaller).rate
            self.backtest = Backtest(
                actors=self._largest.actors, forecast=told, measured=median(self._largest)
            )

    def forecast(self, actors: int) -> Forecast:
        most, check = self._largest.actors, self.backtest
        projection = self._project(actors, self._hardware)
        if actors > _FARTHEST * most:
            raise _Declined(f"that is over {_FARTHEST} times the {most} measured")
        if self._crowding_hidden and self._hardware.cores > self._measured_on.cores:
            raise _Declined("every point was out of cores, which hides what an actor can do")
        missed = abs(math.log(check.forecast / check.measured)) if check else _UNCHECKED
        if check and missed > math.log(_POOR_BACKTEST):
            raise _Declined(
                f"the model does not fit this env. From the smaller points it forecasts "
                f"{figure(check.forecast)} samples/s for {check.actors:,} actors, which measured "
                f"{figure(check.measured)}. Measure more actor counts"
            )
        shared = range(min(len(point.repeats) for point in self._findings.points))
        repeats = estimate([self._project(actors, self._hardware, repeat=i).rate for i in shared])
        assert repeats.low and repeats.high
        error = math.hypot(
            math.log(repeats.high / repeats.low) / 2,
            _PER_DOUBLING * (1 + max(0.0, math.log2(actors / most))),
            self._change(actors, lambda each: each.on_slower_cores(math.exp(_COMPUTING))),
            self._change(actors, lambda each: each.holding_longer(_HAND_OVER)),
            missed,
        )
        low, high = projection.rate / math.exp(error), projection.rate * math.exp(error)
        if high > _WIDEST * low:
            raise _Declined(
                f"the repeats vary too much ({figure(low)} to {figure(high)} samples/s); "
                "raise --repeats or --seconds"
            )
        return Forecast(
            **self._largest.identity() | {"actors": actors},
            samples_per_second=Estimate(
                median=projection.rate, low=low, high=high, values=repeats.values
            ),
            bottleneck=projection.bottleneck,
            ceilings=projection.ceilings,
        )

    def what_if(self, largest: Forecast) -> list[str]:
        """What relieving the largest forecast's limit would give, where hardware can."""
        hardware = self._hardware
        if largest.bottleneck == "learner":
            better = replace(hardware, learner_speedup=hardware.learner_speedup * _FASTER_LEARNER)
            change = f"a learner {better.learner_speedup:g}× as fast"
        elif largest.bottleneck == "cpu" and not self._crowding_hidden:
            others = min(rate for stage, rate in largest.ceilings.items() if stage != "cpu")
            cores = math.ceil(hardware.cores * others / largest.ceilings["cpu"])
            better, change = replace(hardware, cores=cores), f"{cores} cores"
        else:
            return []
        actors, best = largest.actors, self._project(largest.actors, better)
        enough = math.ceil(actors * (1 - TOLERANCE) * best.rate / best.ceilings["actors"])
        if best.rate < (1 + TOLERANCE) * largest.samples_per_second.median:
            return []
        text = f"With {change}, {counted(actors, 'actor')} would give about {figure(best.rate)}"
        try:
            nearly = self._project(enough, better).rate >= (1 - 2 * TOLERANCE) * best.rate
        except BadInput:  # a count that does not divide the batch, under a lag bound of 0
            nearly = False
        fewer = f", and {enough:,} nearly as much" if nearly and enough < 0.8 * actors else ""
        return [f"{text} samples/s{fewer}."]

    def assumptions(self) -> list[str]:
        hardware, link = self._hardware, self._hardware.link
        cores = f"{hardware.cores:g} core{'s' * (hardware.cores != 1)} like these in all"
        if hardware.threads_per_core > 1:
            whole = hardware.cores / hardware.threads_per_core
            cores = f"{hardware.cores:g} hyperthreads on {whole:.3g} cores like these in all"
        speedup = hardware.learner_speedup
        learner = "this learner" if speedup == 1 else f"a learner {speedup:g}× as fast as this one"
        network = "a network as quick as loopback"
        if link:
            network = (
                f"the network as measured: a round trip of {duration(link.round_trip_seconds)}, "
                f"and {size(round(link.bytes_per_second))}/s"
            )
        most = self._largest.actors
        shared = (
            f"It cannot see a limit that the envs meet only with more than {most:,} actors, such "
            "as a server's pool of workers."
            if self._findings.queueing
            else "Whether the envs queue for a server or a lock was not tested, so it assumes "
            "no more queueing than the points show."
        )
        return [f"The forecast assumes {cores}, {learner}, and {network}.", shared]

    def _project(
        self,
        actors: int,
        hardware: Hardware,
        findings: Findings | None = None,
        repeat: int | None = None,
    ) -> Projection:
        job = self._plan(actors)
        return project(costs(findings or self._findings, job, repeat), job, hardware)

    def _change(self, actors: int, altered: Callable[[Costs], Costs]) -> float:
        """What other costs would do to the rate, on a log scale."""
        job = self._plan(actors)
        usual = costs(self._findings, job)
        before, after = (project(c, job, self._hardware).rate for c in (usual, altered(usual)))
        return math.log(before / after)
