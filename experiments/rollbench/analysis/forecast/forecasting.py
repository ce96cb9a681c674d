"""Forecasts for actor counts that were not measured, checked against those that were."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

from rollbench.analysis.forecast.ceilings import Cores, Hardware, Projection, project
from rollbench.analysis.forecast.costs import Costs, costs
from rollbench.analysis.forecast.findings import Declined, Findings, findings
from rollbench.analysis.recommendation import TOLERANCE, median
from rollbench.analysis.statistics import estimate
from rollbench.core.metrics.measurements import machines
from rollbench.results.common import Estimate
from rollbench.results.figures import counted, duration, figure, size
from rollbench.results.sweep import Backtest, Forecast, Outlook, SweepResult

# The model's own error, on a log scale. docs/performance.md has the coverage that these give.
_PER_DOUBLING = 0.03  # of the actors, beyond the most measured; and once in any case
_COMPUTING = 0.15  # where the limit is the speed of a core
_HAND_OVER = 2.5e-4  # seconds that a queue may lose between two samples, as a process wakes
_UNCHECKED = 0.15  # in place of the backtest's error, with one actor count

_POOR_BACKTEST = 1.5  # the factor by which it may miss
FARTHEST = 64  # times the largest count measured
_WIDEST = 3.0  # high ÷ low
_FASTER_LEARNER = 5


@dataclass(frozen=True)
class Question:
    actors: Sequence[int]
    cores: Sequence[float] = ()  # by default, those measured on
    learner_speedup: float = 1.0


def forecast(result: SweepResult, question: Question) -> tuple[list[Forecast], Outlook]:
    """One for each count of actors on each count of cores."""
    forecasts, outlook, model = [], Outlook(), cache(lambda: Model(findings(result)))
    sizes = sorted(set(question.cores))
    for cores in sizes or [0.0]:
        for actors in sorted(set(question.actors)):
            try:
                usual, outlook.backtest = model().measured_on, model().backtest
                hardware = replace(
                    usual,
                    cores=replace(usual.cores, count=cores or usual.cores.count),
                    learner_speedup=question.learner_speedup,
                )
                forecasts.append(model().forecast(actors, hardware))
                outlook.what_if = model().what_if(forecasts[-1], hardware)
                outlook.assumptions = model().assumptions(hardware, several=len(sizes) > 1)
            except Declined as reason:
                where = f" on {cores:g} cores" * (len(sizes) > 1)
                outlook.declined.append(
                    f"No forecast for {counted(actors, 'actor')}{where}: {reason}."
                )
    return forecasts, outlook


class Model:
    """Making one raises `Declined` if the findings tell too little."""

    def __init__(self, found: Findings) -> None:
        if found.sizing.backend == "serial":
            raise Declined("a serial run measures neither transport nor parallel actors")
        points = [point for point in found.points if len(point.repeats) > 1]
        if not points:
            raise Declined(
                "an interval needs a point with at least 2 repeats. Raise --repeats, or finish an "
                "interrupted sweep with --resume"
            )
        self.findings, self.largest = replace(found, points=points), points[-1]
        self.costs = cache(partial(costs, self.findings))
        used = machines(self.largest.repeats[-1].hosts)
        cores = sum(machine.usable_cores for machine in used)
        whole = sum(machine.usable_cores / machine.threads_per_core for machine in used)
        self.measured_on = Hardware(Cores(cores, cores / whole), link=found.link)
        # Time spent queueing for a core is known, and taken out, only for an actor's own thread.
        first = points[0].repeats[0].actors
        self.crowding_hidden = all(point.oversubscribed for point in points) and (
            found.sizing.vectorization in ("threads", "async") or not first.starved
        )
        self.backtest = None
        if len(points) > 1:
            most, smaller = self.largest.actors, replace(found, points=points[:-1])
            told = project(costs(smaller, most), found.sizing.at(most), self.measured_on).rate
            self.backtest = Backtest(actors=most, forecast=told, measured=median(self.largest))

    def project(self, actors: int, hardware: Hardware) -> Projection:
        return project(self.costs(actors), self.findings.sizing.at(actors), hardware)

    def forecast(self, actors: int, hardware: Hardware) -> Forecast:
        most, job = self.largest.actors, self.findings.sizing.at(actors)
        if not job.fits:
            raise Declined(
                f"one rollout from each is {job.round_size:,} samples, and the lag bound allows "
                f"{job.outstanding_limit:,.0f} outstanding. A larger --batch-size would work"
            )
        if actors > FARTHEST * most:
            raise Declined(f"that is over {FARTHEST} times the {most} measured")
        if self.crowding_hidden and hardware.cores.count > self.measured_on.cores.count:
            raise Declined("every point was out of cores, which hides what an actor can do")
        rate, projection = self.rate(actors, hardware), self.project(actors, hardware)
        assert rate.low and rate.high
        if rate.high > _WIDEST * rate.low:
            raise Declined(
                f"the repeats vary too much ({figure(rate.low)} to {figure(rate.high)} samples/s); "
                "raise --repeats or --seconds"
            )
        return Forecast(
            **self.largest.identity() | {"actors": actors},
            cores=hardware.cores.count,
            samples_per_second=rate,
            bottleneck=projection.bottleneck,
            ceilings=projection.ceilings,
        )

    def rate(self, actors: int, hardware: Hardware) -> Estimate:
        """Its interval holds the repeats' spread and the model's own error."""
        check, job = self.backtest, self.findings.sizing.at(actors)
        missed = abs(math.log(check.forecast / check.measured)) if check else _UNCHECKED
        if check and missed > math.log(_POOR_BACKTEST):
            raise Declined(
                f"the model does not fit this env. From the smaller points it forecasts "
                f"{figure(check.forecast)} samples/s for {check.actors:,} actors, which measured "
                f"{figure(check.measured)}. Measure more actor counts"
            )
        shared = range(min(len(point.repeats) for point in self.findings.points))
        repeats = estimate([project(self.costs(actors, i), job, hardware).rate for i in shared])
        assert repeats.low and repeats.high
        rate = self.project(actors, hardware).rate

        def change(altered: Callable[[Costs], Costs]) -> float:
            return math.log(rate / project(altered(self.costs(actors)), job, hardware).rate)

        error = math.hypot(
            math.log(repeats.high / repeats.low) / 2,
            _PER_DOUBLING * (1 + max(0.0, math.log2(actors / self.largest.actors))),
            change(lambda each: each.on_slower_cores(math.exp(_COMPUTING))),
            change(lambda each: each.holding_longer(_HAND_OVER)),
            missed,
        )
        low, high = rate / math.exp(error), rate * math.exp(error)
        return Estimate(median=rate, low=low, high=high, values=repeats.values)

    def what_if(self, largest: Forecast, hardware: Hardware) -> list[str]:
        """What relieving the largest forecast's limit would give, where hardware can."""
        if largest.bottleneck == "learner":
            better = replace(hardware, learner_speedup=hardware.learner_speedup * _FASTER_LEARNER)
            change = f"a learner {better.learner_speedup:g}× as fast"
        elif largest.bottleneck == "cpu" and not self.crowding_hidden:
            others = min(rate for stage, rate in largest.ceilings.items() if stage != "cpu")
            cores = math.ceil(hardware.cores.count * others / largest.ceilings["cpu"])
            better = replace(hardware, cores=replace(hardware.cores, count=cores))
            change = f"{cores} cores"
        else:
            return []
        actors, best = largest.actors, self.project(largest.actors, better)
        enough = math.ceil(actors * (1 - TOLERANCE) * best.rate / best.ceilings["actors"])
        if best.rate < (1 + TOLERANCE) * largest.samples_per_second.median:
            return []
        text = f"With {change}, {counted(actors, 'actor')} would give about {figure(best.rate)}"
        fits = self.findings.sizing.at(enough).fits
        nearly = fits and self.project(enough, better).rate >= (1 - 2 * TOLERANCE) * best.rate
        fewer = f", and {enough:,} nearly as much" if nearly and enough < 0.8 * actors else ""
        return [f"{text} samples/s{fewer}."]

    def assumptions(self, hardware: Hardware, several: bool) -> list[str]:
        count, threads, link = hardware.cores.count, hardware.cores.threads_per_core, hardware.link
        cores = f"{count:g} core{'s' * (count != 1)} like these in all"
        if several:
            cores = f"{'hyperthreads' if threads > 1 else 'cores'} like these"
        elif threads > 1:
            cores = f"{count:g} hyperthreads on {count / threads:.3g} cores like these in all"
        speedup = hardware.learner_speedup
        learner = "this learner" if speedup == 1 else f"a learner {speedup:g}× as fast as this one"
        network = "a network as quick as loopback"
        if link:
            network = (
                f"the network as measured: a round trip of {duration(link.round_trip_seconds)}, "
                f"and {size(round(link.bytes_per_second))}/s"
            )
        return [f"The forecast assumes {cores}, {learner}, and {network}.", self.unseen()]

    def unseen(self) -> str:
        if self.findings.queueing:
            return (
                "It cannot see a limit that the envs meet only with more than "
                f"{self.largest.actors:,} actors, such as a server's pool of workers."
            )
        return (
            "Whether the envs queue for a server or a lock was not tested, so it assumes no more "
            "queueing than the points show. A sweep with --forecast tests that."
        )
