"""Forecasts throughput at actor counts that were not measured, with an uncertainty interval."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial

from rollbench.actors.inference.batching import CallCost
from rollbench.analysis.forecast.ceilings import Cores, Hardware, Projection, project
from rollbench.analysis.forecast.costs import Costs, costs
from rollbench.analysis.forecast.curves import ERROR_PER_DOUBLING
from rollbench.analysis.forecast.inputs import Declined, ForecastInputs, forecast_inputs
from rollbench.analysis.forecast.serving import (
    ProbedServer,
    check_evidence,
    own_servers,
    remote_share,
)
from rollbench.analysis.recommendation import TOLERANCE, median
from rollbench.analysis.statistics import estimate
from rollbench.core.metrics.measurements import machines
from rollbench.core.metrics.sizing import Sizing
from rollbench.core.metrics.survey import Link
from rollbench.results.common import Estimate
from rollbench.results.figures import counted, duration, figure, size, times
from rollbench.results.sweep import Backtest, Forecast, Outlook, Point, SweepResult

# These are the terms of the model's own error. benchmarks/forecasts.py measures how often the
# resulting intervals contain the true rate.
_CORE_SPEED_ERROR = 0.15  # The error in the log of a core's speed.
# The seconds that a shared resource may idle between two samples, while a process wakes.
_WAKE_UP_SECONDS = 2.5e-4
# The error in the log of the rate that replaces the backtest's, if only one actor count was
# measured.
_ERROR_WITHOUT_BACKTEST = 0.15
# The error in the time that a request queues for the inference server, as a share of a call's time.
_QUEUEING_ERROR = 0.2
# The error in the log of the rate if no run had that kind of inference, or those envs or shards.
ERROR_OF_CHANGE = 0.15

_POOR_BACKTEST = 1.5  # No forecast is made if the backtest misses by more than this factor.
FARTHEST = 64  # No forecast is made beyond this multiple of the most actors measured.
# No forecast is made if the interval's high end exceeds this multiple of its low end.
_WIDEST = 3.0
_FASTER_LEARNER = 5  # The speed-up that is assumed to show what a faster learner would give.
# A GPU on which inference is nearly free, which bounds what a real one could gain.
_IDEAL_GPU = ProbedServer(CallCost(fixed=1e-4, per_row=0.0), threads=1, on_gpu=True)


@dataclass(frozen=True)
class Question:
    """The actor counts, core counts and learner speed to forecast for."""

    actors: Sequence[int]
    cores: Sequence[float] = ()  # If empty, the cores of the machines that were measured.
    learner_speedup: float = 1.0


def forecast(result: SweepResult, question: Question) -> tuple[list[Forecast], Outlook]:
    """Forecast the throughput for each combination of the requested actor and core counts.

    Also returns the backtest, the assumptions, and the reason for each forecast that was refused.
    """
    forecasts, outlook, model = [], Outlook(), cache(lambda: ForecastModel(forecast_inputs(result)))
    sizes = sorted(set(question.cores))
    for cores in sizes or [0.0]:
        for actors in sorted(set(question.actors)):
            try:
                outlook.backtest = model().backtest
                hardware = model().with_cores(cores) if cores else model().measured_on
                hardware = replace(hardware, learner_speedup=question.learner_speedup)
                forecasts.append(model().forecast(actors, hardware))
                outlook.what_if = [
                    *model().what_if(forecasts[-1], hardware),
                    *model().what_if_gpu_inference(actors, hardware),
                ]
                outlook.assumptions = model().assumptions(hardware, several=len(sizes) > 1)
            except Declined as reason:
                where = f" on {cores:g} cores" * (len(sizes) > 1)
                outlook.declined.append(
                    f"No forecast for {counted(actors, 'actor')}{where}: {reason}."
                )
    return forecasts, outlook


class ForecastModel:
    """A throughput model that is fitted to a sweep's points.

    With two or more points, it is backtested: the largest point is predicted from the others. The
    constructor raises `Declined` if the measurements are insufficient.
    """

    def __init__(self, found: ForecastInputs) -> None:
        if found.sizing.backend == "serial":
            raise Declined(
                "a serial run measures neither transport nor parallel actors. "
                "Run the sweep with --backend ray"
            )
        check_repeats(max((len(point.repeats) for point in found.points), default=0))
        points = [point for point in found.points if len(point.repeats) > 1]
        _check_server(found.sizing, points)
        self.inputs, self.largest = replace(found, points=points), points[-1]
        self.costs = cache(partial(costs, self.inputs))
        self.measured_on = measured_hardware(self.largest, found.link)
        # Time spent waiting for a core is measured and subtracted only for an actor's main thread.
        # So if every point was oversubscribed, the true cost of the env may be unknown.
        first = points[0].repeats[0].actors
        self.crowding_hidden = all(point.oversubscribed for point in points) and (
            found.sizing.vectorization in ("threads", "async") or not first.starved
        )
        self.backtest = None
        if len(points) > 1:
            most, smaller = self.largest.actors, replace(found, points=points[:-1])
            with suppress(Declined):
                _check_server(found.sizing, smaller.points)
                rate = project(costs(smaller, most), found.sizing.at(most), self.measured_on).rate
                self.backtest = Backtest(actors=most, forecast=rate, measured=median(self.largest))
        self.rate(self.largest.actors, self.measured_on)  # This raises if the evidence is thin.

    def with_cores(self, count: float) -> Hardware:
        """Return the measured hardware with another number of cores in all.

        If the sweep ran on several hosts, any further cores are on more hosts like its workers.
        """
        usual = self.measured_on
        cores, growth = replace(usual.cores, count=count), count / usual.cores.count
        if not usual.link:
            return replace(usual, cores=cores, remote=0.0)
        remote = 1 - (1 - usual.remote) / max(1.0, growth)
        servers = math.ceil(usual.own_servers * growth)
        hosts = max(1, math.ceil((usual.worker_hosts + 1) * growth) - 1)
        return replace(usual, cores=cores, remote=remote, own_servers=servers, worker_hosts=hosts)

    def project(self, actors: int, hardware: Hardware) -> Projection:
        return project(self.costs(actors), self.inputs.sizing.at(actors), hardware)

    def forecast(self, actors: int, hardware: Hardware) -> Forecast:
        most, job = self.largest.actors, self.inputs.sizing.at(actors)
        if not job.fits:
            raise Declined(
                f"one rollout from each actor is {job.round_size:,} samples in all, but "
                f"--max-policy-lag allows only {job.outstanding_limit:,.0f} samples to be "
                "in collection or training at once. A larger --batch-size would work, or "
                "fewer --envs-per-actor, which `rollbench plan` tries"
            )
        if actors > FARTHEST * most:
            raise Declined(f"that is over {FARTHEST} times the {counted(most, 'actor')} measured")
        rate, projection = self.rate(actors, hardware), self.project(actors, hardware)
        return Forecast(
            **self.largest.identity() | {"actors": actors},
            cores=hardware.cores.count,
            samples_per_second=rate,
            bottleneck=projection.bottleneck,
            ceilings=projection.ceilings,
        )

    def rate(self, actors: int, hardware: Hardware) -> Estimate:
        """Predict the samples per second for an actor count on some hardware, with an interval.

        The interval is rate · exp(±e), where e is the root sum of squares of five errors in the log
        of the rate: the spread of the repeats, the distance of the extrapolation, the effect of
        slower cores, the effect of a slower shared resource, and the backtest's miss. Central
        inference adds the effect of a slower server, and a probed way of inference adds a constant.

        Every forecast and plan gets its rates here, so one rule decides when the evidence is too
        thin for any of them. `Declined` is raised then.
        """
        growth = hardware.cores.count / self.measured_on.cores.count
        if self.crowding_hidden and growth > 1:
            raise Declined(
                "the machine was out of cores at every measured point, so the rate of an actor "
                "with a core to itself is unknown. Sweep with fewer actors or envs"
            )
        check, job = self.backtest, self.inputs.sizing.at(actors)
        missed = (
            abs(math.log(check.forecast / check.measured)) if check else _ERROR_WITHOUT_BACKTEST
        )
        if check and missed > math.log(_POOR_BACKTEST):
            raise Declined(
                f"the model does not fit this env. From the points with fewer actors it forecasts "
                f"{figure(check.forecast)} samples/s for {check.actors:,} actors, which measured "
                f"{figure(check.measured)}. Measure more actor counts"
            )
        shared = range(min(len(point.repeats) for point in self.inputs.points))
        repeats = estimate([project(self.costs(actors, i), job, hardware).rate for i in shared])
        assert repeats.low and repeats.high
        rate = self.project(actors, hardware).rate

        def change(altered: Callable[[Costs], Costs]) -> float:
            return math.log(rate / project(altered(self.costs(actors)), job, hardware).rate)

        error = math.hypot(
            math.log(repeats.high / repeats.low) / 2,
            ERROR_PER_DOUBLING * (1 + math.log2(max(1.0, growth, actors / self.largest.actors))),
            change(lambda each: each.on_slower_cores(math.exp(_CORE_SPEED_ERROR))),
            change(lambda each: each.with_longer_shared_time(_WAKE_UP_SECONDS)),
            change(_with_slower_server),
            ERROR_OF_CHANGE if hardware.inference or hardware.columns or hardware.shards else 0.0,
            missed,
        )
        check_spread(error)
        low, high = rate / math.exp(error), rate * math.exp(error)
        return Estimate(median=rate, low=low, high=high, values=repeats.values)

    def what_if(self, largest: Forecast, hardware: Hardware) -> list[str]:
        """Describe the rate that a faster learner or more cores would give the largest forecast.

        The list is empty unless the bottleneck is the learner or the CPU, and the gain is at least
        5%.
        """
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
        fits = self.inputs.sizing.at(enough).fits
        nearly = fits and self.project(enough, better).rate >= (1 - 2 * TOLERANCE) * best.rate
        fewer = ""
        if nearly and enough < 0.8 * actors:
            fewer = f", and {counted(enough, 'actor')} nearly as much"
        return [f"{text} samples/s{fewer}."]

    def with_free_inference(self, actors: int, hardware: Hardware) -> float:
        """Return the rate if a GPU beside the learner ran the network in nearly no time."""
        return self.project(actors, replace(hardware, inference=_IDEAL_GPU, own_servers=0)).rate

    def what_if_gpu_inference(self, actors: int, hardware: Hardware) -> list[str]:
        """Say the most that a GPU for inference could gain, and so whether to probe one."""
        spent = self.costs(actors)
        if self.crowding_hidden or not (spent.server or spent.inference):
            return []
        now, best = self.project(actors, hardware).rate, self.with_free_inference(actors, hardware)
        gpu = "faster GPU" if spent.server and spent.server.on_gpu else "GPU"
        if best < (1 + TOLERANCE) * now:
            return [
                f"A {gpu} for inference alone would gain less than {TOLERANCE:.0%} at "
                f"{counted(actors, 'actor')}, even if the network took nearly no time on it."
            ]
        return [
            f"If a {gpu} ran the network in nearly no time, {counted(actors, 'actor')} would give "
            f"about {figure(best)} samples/s, {times(best / now)} as much. To see whether a real "
            "one pays, run `rollbench probe` on it, and then `rollbench plan`."
        ]

    def assumptions(self, hardware: Hardware, several: bool) -> list[str]:
        """Return sentences that state the cores, learner and network that a forecast assumes."""
        count, threads, link = hardware.cores.count, hardware.cores.threads_per_core, hardware.link
        cores = f"{count:g} core{'s' * (count != 1)} in all, like those measured"
        if several:
            cores = f"{'hyperthreads' if threads > 1 else 'cores'} like those measured"
        elif threads > 1:
            cores = (
                f"{count:g} hyperthreads on {count / threads:.3g} cores in all, like those measured"
            )
        speedup = hardware.learner_speedup
        factor = "" if speedup == 1 else f"{speedup:g}× "
        learner = f"a learner {factor}as fast as the one measured"
        network = "a network as quick as loopback"
        if link:
            network = (
                f"the network as measured: a round trip of {duration(link.round_trip_seconds)}, "
                f"and {size(round(link.bytes_per_second))}/s"
            )
        job, inference = hardware.sized(self.inputs.sizing), []
        if server := self.costs(self.largest.actors).server:
            where = "the GPU" if server.on_gpu else counted(job.inference_threads, "thread")
            servers = "one inference server"
            if hardware.own_servers > 1:
                servers = f"an inference server for each of {hardware.own_servers} hosts,"
            inference.append(
                f"It assumes {servers} on {where}, where a call was measured to take "
                f"{duration(server.fixed)} and {duration(server.per_request)} for each actor in it."
            )
        return [
            f"The forecast assumes {cores}, {learner}, and {network}.",
            *inference,
            self.contention_caveat(),
        ]

    def contention_caveat(self) -> str:
        """Return a sentence about the contention between envs that the forecast cannot predict."""
        if self.inputs.queueing:
            return (
                "The forecast cannot predict a limit that the envs reach only with more than "
                f"{self.largest.actors:,} actors, such as the size of a server's pool of workers."
            )
        return (
            "Whether the envs queue for a shared server or lock was not tested, so the forecast "
            "assumes no more queueing than was measured. A sweep with --forecast tests that."
        )


def measured_hardware(point: Point, link: Link | None) -> Hardware:
    """Describe the machines on which a point was measured."""
    used = machines(point.repeats[-1].hosts)
    cores = sum(machine.usable_cores for machine in used)
    whole = sum(machine.usable_cores / machine.threads_per_core for machine in used)
    remote = remote_share(point)
    # If only the learner's GPU served, any further hosts are assumed to have none.
    one_gpu = point.repeats[-1].device.device == "cuda" and not remote
    return Hardware(
        Cores(cores, cores / whole),
        link=link,
        remote=remote,
        own_servers=0 if one_gpu else own_servers(point),
        worker_hosts=max(1, len(used) - 1),
    )


def check_repeats(repeats: int) -> None:
    if repeats < 2:
        raise Declined(
            "a forecast's interval needs a point with at least 2 repeats. Raise --repeats, or "
            "finish an interrupted sweep with --resume"
        )


def check_spread(log_error: float) -> None:
    """Raise `Declined` if the interval rate · exp(±log_error) is too wide to be of use."""
    if (span := math.exp(2 * log_error)) > _WIDEST:
        raise Declined(
            f"the repeats vary too much (the interval would span a factor of {figure(span)}). "
            "Raise --repeats or --seconds"
        )


def _check_server(sizing: Sizing, points: Sequence[Point]) -> None:
    if sizing.inference != "actor":
        check_evidence(points)


def _with_slower_server(costs: Costs) -> Costs:
    """Return the costs if any inference server had slower cores and a longer queue."""
    if costs.server is None:
        return costs
    slower = costs.server.on_cores(math.exp(-_CORE_SPEED_ERROR), math.inf)
    return replace(costs, server=replace(slower, queueing=slower.queueing + _QUEUEING_ERROR))
