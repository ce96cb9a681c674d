"""What a sample costs each stage, carried over from a sweep's points to another actor count."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from statistics import linear_regression, median, variance

from rollbench.analysis.forecast.findings import Findings
from rollbench.core.metrics.measurements import HostLoad, Repeat, machines
from rollbench.core.metrics.sizing import Sizing
from rollbench.core.metrics.survey import Link, Queueing
from rollbench.core.metrics.timers import Usage
from rollbench.results.sweep import Point
from rollbench.runtime.roles import serving_seconds

SECOND_THREAD = 0.15
"""What a core's second hyperthread adds to the work of its first."""

_CORES_EXPLAIN = 1.5  # times the delay that queueing for cores alone would cause
_STEADY = 0.25  # the most variation of a step's time with which actors can be made to meet
_SLIGHT = 0.03  # of the env's time
_DEAREST_CALL = 3e-3  # seconds of the replay; any more is taken for work on the samples
_IDLE_REPLAY = 0.03  # the most cores that it spends on reporting progress
_IDLE_ACTOR = 0.008  # the cores that Ray spends in each actor's process, whatever its rate
_IDLE_HEAD = 0.05  # the cores that Ray's own processes and the driver use
_SPREAD = 1.3  # the least ratio between the points' loads through which a line is fitted

Cost = Callable[[Repeat], float]


@dataclass(frozen=True)
class Costs:
    """Seconds per sample. CPU time is that of a thread with a whole core."""

    env: float
    shared: float  # for which a sample holds something that all envs share
    inference: float
    transport: float  # the actor's side, without waiting for the network
    replay: float
    learner: float
    actor_cpu: float  # with the env's child processes and servers, and Ray's own
    replay_cpu: float
    learner_cpu: float
    # These two are in cores, and are used at any rate.
    idle_actors: float
    background: float  # Ray's head, the idle replay and other programs

    def on_slower_cores(self, factor: float) -> "Costs":
        waits = ("env", "shared", "background")
        slower = {name: factor * cost for name, cost in vars(self).items() if name not in waits}
        return replace(self, env=self.env + (factor - 1) * min(self.env, self.actor_cpu), **slower)

    def holding_longer(self, seconds: float) -> "Costs":
        return replace(self, shared=self.shared and self.shared + seconds)


def costs(findings: Findings, actors: int, repeat: int | None = None) -> Costs:
    """At this many actors: from one repeat of each point, or from their medians."""
    points, job = findings.points, findings.sizing.at(actors)
    grows = _env_time_grows([point for point in points if not point.oversubscribed])
    if repeat is not None:
        points = [point.model_copy(update={"repeats": [point.repeats[repeat]]}) for point in points]
    # Timers tell what a stage can do with a core to itself only while there are cores to spare.
    roomy = [point for point in points if not point.oversubscribed] or points[:1]
    largest = points[-1]

    def own_transport(point: Point) -> float:
        measured = _typical(point, lambda r: r.actors.working("transport"))
        return max(0.0, measured - _network_wait(point, findings.link, job))

    transport = _per_call(roomy, list(map(own_transport, roomy)), job.rollout_length)
    more_transport = max(0.0, transport - own_transport(largest))
    background, unclaimed_cpu = _unclaimed_cpu(points)
    own_cpu = _typical(largest, lambda r: _whole_cores(r) * r.actors.cpu / r.actors.samples)
    cores = sum(machine.usable_cores for machine in machines(largest.repeats[0].hosts))
    crowding = _CORES_EXPLAIN * (own_cpu + unclaimed_cpu) / min(cores, largest.actors)
    actor_seconds = _typical(largest, lambda r: r.actors.seconds / r.actors.samples)
    idle = min(_IDLE_ACTOR, own_cpu / actor_seconds)
    env, shared = _env(roomy, findings.queueing, job.actors, crowding, grows)
    _, replay = _replay(roomy, job, lambda r: serving_seconds(r.replay))
    idle_replay, replay_cpu = _replay(points, job, lambda r: _whole_cores(r) * r.replay.cpu)
    learner = [each.learner for point in roomy for each in point.repeats]
    return Costs(
        env=env,
        shared=min(shared, 1 / max(_typical(p, lambda r: r.samples_per_second) for p in points)),
        inference=_typical(roomy[-1], lambda r: r.actors.working("inference")),
        transport=transport,
        replay=replay,
        learner=Usage.total(learner).working("update", "transport"),
        actor_cpu=own_cpu - idle * actor_seconds + unclaimed_cpu + more_transport,
        replay_cpu=replay_cpu,
        learner_cpu=_typical(largest, lambda r: _whole_cores(r) * r.learner.cpu / r.trained),
        idle_actors=idle * job.actors,
        background=background + idle_replay,
    )


def core_equivalents(cpus: float, busy: float, threads_per_core: float) -> float:
    """The whole cores' worth of work that `busy` of these logical CPUs do."""
    first_threads = min(busy, cpus / threads_per_core)
    return first_threads + SECOND_THREAD * (busy - first_threads)


def network_wait(rollout_seconds: float, link: Link | None, look_ahead: bool) -> float:
    """For each rollout. An actor that asks ahead has two rollouts for each round trip."""
    trip = link.round_trip_seconds if link else 0.0
    return max(0.0, trip - rollout_seconds) / 2 if look_ahead else trip


def _per_call(points: Sequence[Point], measured: list[float], length: int) -> float:
    """The cost at this rollout length, as one part for each byte and one for each call."""
    calls = [1 / point.rollout_length for point in points]
    if len(set(calls)) == 1:
        return measured[-1]
    slope = min(max(linear_regression(calls, measured).slope, 0.0), measured[-1] / calls[-1])
    return measured[-1] + slope * (1 / length - calls[-1])


def _replay(points: Sequence[Point], job: Sizing, seconds: Cost) -> tuple[float, float]:
    """A constant load plus seconds per sample, from a line through the load against the calls."""

    def calls(rollout_length: int) -> float:
        return 1 / (job.columns * rollout_length) + 1 / job.samples_per_update

    rates = [_typical(point, lambda r: r.trained / r.seconds) for point in points]
    served = [rate * calls(point.rollout_length) for rate, point in zip(rates, points, strict=True)]
    loads = [_typical(point, lambda r: seconds(r) / r.replay.seconds) for point in points]
    if max(served) < _SPREAD * min(served):
        return 0.0, loads[-1] / rates[-1]
    slope = max(linear_regression(served, loads).slope, 0.0)
    per_call = min(slope, loads[-1] / served[-1], _DEAREST_CALL)
    rest = [load - per_call * count for load, count in zip(loads, served, strict=True)]
    idle = min(_constant_part(rates, rest), _IDLE_REPLAY)
    return idle, (rest[-1] - idle) / rates[-1] + per_call * calls(job.rollout_length)


def _constant_part(rates: list[float], loads: list[float]) -> float:
    """Of loads that otherwise grow with the rate. None is found unless the rates differ enough."""
    if max(rates) < _SPREAD * min(rates):
        return 0.0
    return max(0.0, min(linear_regression(rates, loads).intercept, *loads))


def _network_wait(point: Point, link: Link | None, job: Sizing) -> float:
    """Per sample, of the point's transport time."""
    size = job.columns * point.rollout_length
    work = _typical(point, lambda r: r.actors.working("env_step", "reset", "inference"))
    remote = sum(host.actors for host in point.repeats[0].hosts if not host.learner) / point.actors
    return remote * network_wait(work * size, link, job.looks_ahead(point.actors * size)) / size


def _env_times(point: Point) -> list[float]:
    return [each.actors.working("env_step", "reset") for each in point.repeats]


def _env_time_grows(points: list[Point]) -> bool:
    """Whether a sample takes the env longer at the most actors than noise would explain."""
    if len(points) < 2:
        return False
    few, many = _env_times(points[0]), _env_times(points[-1])
    error = math.sqrt(sum(variance(times) / len(times) for times in (few, many)))
    return median(many) - median(few) > max(_SLIGHT * median(few), 2 * error)


def _env(
    points: list[Point], queueing: Queueing | None, actors: int, crowding: float, grows: bool
) -> tuple[float, float]:
    """The env's time for a sample at this many actors, and its time in what all copies share.

    `crowding` is the delay for each further actor that a lack of cores could explain.
    """
    times = {point.actors: median(_env_times(point)) for point in points}
    *fewer, most = times
    alone = times[points[0].actors]
    slope = max((times[most] - times[n]) / (most - n) for n in fewer) if grows else 0.0
    if slope > crowding:
        env = max(alone, times[most] + slope * (actors - most))
    else:
        env, slope = median(time for point in points for time in _env_times(point)), 0.0
    shared = 0.0
    if queueing and queueing.seconds > crowding + 3 * queueing.error:
        shared = queueing.seconds
    if slope and queueing and queueing.variation > _STEADY:
        # Arrivals are random, so the wait is Pollaczek and Khinchine's: others · s² ÷ (2 · step).
        shared = max(shared, math.sqrt(2 * slope * alone))
    return env, shared


def _unclaimed_cpu(points: list[Point]) -> tuple[float, float]:
    """CPU use outside our roles' processes, as a constant in cores plus seconds per sample."""

    def cores(repeat: Repeat) -> float:
        ours = repeat.actors.cpu / repeat.actors.samples * repeat.collected_per_second
        ours += repeat.learner.cpu / repeat.seconds + repeat.replay.cpu / repeat.replay.seconds
        return _whole_cores(repeat) * max(0.0, repeat.cores_used - ours)

    rates = [_typical(point, lambda r: r.trained / r.seconds) for point in points]
    used = [_typical(point, cores) for point in points]
    background = max(_constant_part(rates, used), min(_IDLE_HEAD, *used))
    return background, (used[-1] - background) / rates[-1]


def _whole_cores(repeat: Repeat) -> float:
    """The work in a second of this repeat's CPU time: below 1 when hyperthreads shared cores."""

    def work(host: HostLoad) -> float:
        return core_equivalents(host.usable_cores, host.cores_used, host.threads_per_core)

    return sum(map(work, machines(repeat.hosts))) / repeat.cores_used if repeat.cores_used else 1.0


def _typical(point: Point, cost: Cost) -> float:
    return median(map(cost, point.repeats))
