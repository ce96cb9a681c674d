"""Estimates each stage's seconds per sample at an actor count, from a sweep's measured points."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from statistics import linear_regression, median, variance

from rollbench.analysis.forecast.inputs import ForecastInputs, env_seconds, median_of
from rollbench.analysis.forecast.serving import (
    STREAM_CPU,
    Probed,
    ProbedActor,
    Server,
    fit_server,
    remote_share,
    streamed_share,
)
from rollbench.config.inference import ROUND_TRIP_SECONDS
from rollbench.core.metrics.measurements import HostLoad, Repeat, machines
from rollbench.core.metrics.sizing import Sizing
from rollbench.core.metrics.survey import Link, Queueing
from rollbench.core.metrics.timers import Usage
from rollbench.results.sweep import Point
from rollbench.runtime.roles import SHARDS, serving_seconds

SECOND_THREAD = 0.15
"""The throughput that a core's second hyperthread adds, as a fraction of the first's."""
THREAD_SECONDS = 50e-6
"""The CPU seconds that stepping an env in a thread of its own adds to each step."""

# A slowdown of the env is attributed to a lack of cores, and not to a shared resource, up to this
# multiple of the delay that queueing for cores would cause.
_CORES_EXPLAIN = 1.5
# The queueing test can make actors step at the same instant only if the step time's coefficient of
# variation is at most this.
_STEADY_VARIATION = 0.25
_NEGLIGIBLE_GROWTH = 0.03  # Growth in the env's step time below this fraction is ignored.
# The most seconds that one call to the replay is assumed to cost. Any more is attributed to the
# samples in the call.
_MOST_CALL_SECONDS = 3e-3
_IDLE_REPLAY = 0.03  # The most cores that an idle replay is assumed to use, for progress reports.
_IDLE_ACTOR = 0.008  # The cores that Ray uses in each actor's process, regardless of its rate.
_IDLE_HEAD = 0.05  # The cores that Ray's head processes and the driver use.
_LEAST_RANGE = 1.3  # A line is fitted only if the largest x is at least this multiple of the least.
# The seconds per step in which an actor is assumed to draw actions from the network's outputs.
_DRAWING_SECONDS = 30e-6
_SHARD_CALL_SECONDS = 3e-4  # The CPU seconds of a call to a shard, at each end.
# The CPU seconds that a Ray call from another host takes beyond a local call, at each end.
_REMOTE_CALL_SECONDS = 7e-4

CostOfRepeat = Callable[[Repeat], float]


@dataclass(frozen=True)
class Costs:
    """The cost of each stage of the pipeline, in seconds per sample.

    CPU times are scaled to a thread that has a physical core to itself.
    """

    env: float
    # The time for which a sample occupies a resource that all envs share, such as a server or a
    # lock.
    shared: float
    inference: float  # With a server, this is only the actor's own part.
    transport: float  # The actor's side of the transport, without waiting for the network.
    replay: float
    learner: float
    actor_cpu: float  # This includes the env's child processes and servers, and Ray's overhead.
    replay_cpu: float
    learner_cpu: float
    # The next two fields are constant loads in cores, which do not depend on the rate.
    idle_actors: float
    background: float  # Ray's head, the idle replay and other programs.
    server: Server | None = None  # None means that each actor runs the network itself.
    # The replay's work on the samples themselves, which shards divide between them. Without shards
    # it is part of `replay`.
    storing: float = 0.0
    shard: float = 0.0  # The time of each shard, or 0 without shards.
    env_per_call: float = 0.0  # The part of `env` that an actor's envs pay together on each step.
    remote: float = 0.0  # The share of the actors that reach the replay from another host.

    @property
    def env_cpu(self) -> float:
        return min(self.env, max(0.0, self.actor_cpu - self.inference - self.transport))

    @property
    def env_waiting(self) -> float:
        return self.env - self.env_cpu

    def with_env(self, waiting: float, computing: float) -> "Costs":
        """Return the costs if the env waited and computed for these seconds per sample."""
        cpu = self.actor_cpu - self.env_cpu + computing
        return replace(self, env=waiting + computing, actor_cpu=cpu)

    def resized(self, old: Sizing, new: Sizing) -> "Costs":
        """Return the costs if each actor had the envs of `new` and not those of `old`."""
        growth = old.columns / new.columns - 1  # of the costs that are paid once for each step
        env, inference = growth * self.env_per_call, growth * self.inference * (old.call_share or 0)
        is_wait = old.vectorization in ("threads", "async")
        cpu = inference + (0.0 if is_wait else env * self.env_cpu / max(self.env, 1e-12))
        # Smaller rollouts are taken to cost as much each, and larger ones as much for each sample.
        calls = max(1.0, old.rollout_size / new.rollout_size)
        return replace(
            self,
            env=self.env + env,
            inference=self.inference + inference,
            transport=self.transport * calls,
            actor_cpu=max(0.0, self.actor_cpu + cpu) + self.transport * (calls - 1),
            replay=self.replay * calls,
            replay_cpu=self.replay_cpu * calls,
        )

    def resharded(self, old: Sizing, new: Sizing) -> "Costs":
        """Return the costs if the replay had the shards of `new` and not those of `old`."""
        kept = self.replay - self.storing * ((old.shards == 1) - (new.shards == 1))
        more_calls = _shard_call_seconds(new) - _shard_call_seconds(old)
        each = (self.storing + _shard_call_seconds(new)) / new.shards * (new.shards > 1)
        return replace(self, replay=kept, shard=each, replay_cpu=self.replay_cpu + 2 * more_calls)

    def with_remote_actors(self, share: float, job: Sizing) -> "Costs":
        """Return the costs if this share of the actors sent their rollouts from other hosts."""
        more = max(0.0, share - self.remote) * _REMOTE_CALL_SECONDS / job.rollout_size
        ends = "transport", "actor_cpu", "replay", "replay_cpu"
        return replace(self, **{name: getattr(self, name) + more for name in ends})

    def on_slower_cores(self, factor: float) -> "Costs":
        """Return the costs on cores that take `factor` times as long.

        Waiting does not scale. Nor does the server, which may be on another machine.
        """
        waits = ("env", "env_per_call", "shared", "background", "server", "remote")
        slower = {name: factor * cost for name, cost in vars(self).items() if name not in waits}
        return replace(self, env=self.env + (factor - 1) * min(self.env, self.actor_cpu), **slower)

    def with_longer_shared_time(self, seconds: float) -> "Costs":
        """Return the costs if each sample occupies the shared resource, if any, for longer."""
        return replace(self, shared=self.shared and self.shared + seconds)

    def with_inference(self, way: Probed | None, rows: int) -> "Costs":
        """Return the costs if inference ran in a probed way, on requests of `rows` rows."""
        if way is None:
            return self
        samples = self.server.samples if self.server else rows
        drawing = min(self.inference, _DRAWING_SECONDS / samples)
        if isinstance(way, ProbedActor):
            network = way.seconds / samples
            cpu = self.actor_cpu + network
            return replace(self, inference=drawing + network, actor_cpu=cpu, server=None)
        server = Server.probed(way, rows, samples)
        if known := self.server:
            return replace(self, server=replace(server, queueing=known.queueing, trips=known.trips))
        own = drawing + ROUND_TRIP_SECONDS / 2 / samples
        cpu = max(0.0, self.actor_cpu - self.inference) + own
        return replace(self, inference=own, actor_cpu=cpu, server=server)


def costs(inputs: ForecastInputs, actors: int, repeat: int | None = None) -> Costs:
    """Extrapolate each stage's seconds per sample from the measured points to `actors` actors.

    This uses the median over each point's repeats, or only the repeat with the index `repeat`.
    """
    points, job = inputs.points, inputs.sizing.at(actors)
    grows = _env_time_grows([point for point in points if not point.oversubscribed])
    if repeat is not None:
        points = [point.model_copy(update={"repeats": [point.repeats[repeat]]}) for point in points]
    # An oversubscribed point's timers include contention for cores, so prefer the other points.
    uncrowded = [point for point in points if not point.oversubscribed] or points[:1]
    largest = points[-1]

    def own_transport(point: Point) -> float:
        measured = median_of(point, lambda r: r.actors.working("transport"))
        return max(0.0, measured - _network_wait(point, inputs.link, job))

    transport = _transport_at(uncrowded, list(map(own_transport, uncrowded)), job.rollout_length)
    more_transport = max(0.0, transport - own_transport(largest))
    background, other_cpu = _other_cpu(points, job.shards)
    own_cpu = median_of(largest, lambda r: _whole_cores(r) * r.actors.cpu / r.actors.samples)
    cores = sum(machine.usable_cores for machine in machines(largest.repeats[0].hosts))
    crowding = _CORES_EXPLAIN * (own_cpu + other_cpu) / min(cores, largest.actors)
    actor_seconds = median_of(largest, lambda r: r.actors.seconds / r.actors.samples)
    idle = min(_IDLE_ACTOR, own_cpu / actor_seconds)
    env, shared = _env_costs(uncrowded, inputs.queueing, job.actors, crowding, grows)
    _, replay = _replay_costs(uncrowded, job, lambda r: serving_seconds(r.replay))
    idle_replay, replay_cpu = _replay_costs(points, job, lambda r: _whole_cores(r) * r.replay.cpu)
    learner = [each.learner for point in uncrowded for each in point.repeats]
    actor_cpu = own_cpu - idle * actor_seconds + other_cpu + more_transport
    if job.inference == "actor":
        server, inference = None, median_of(uncrowded[-1], lambda r: r.actors.working("inference"))
    else:
        server, inference = fit_server(points, inputs.link)
        actor_cpu -= min(actor_cpu, streamed_share(largest) * STREAM_CPU / server.samples)
    if job.shards > 1:
        in_shards = median_of(largest, lambda r: _shard_seconds(r, job.shards))
        storing, replay_cpu = max(0.0, in_shards - _shard_call_seconds(job)), replay_cpu + in_shards
    else:
        storing = min(replay, median_of(uncrowded[-1], lambda r: r.replay.busy / r.trained))
    found = Costs(
        env=env,
        shared=min(shared, 1 / max(median_of(p, lambda r: r.samples_per_second) for p in points)),
        inference=inference,
        transport=transport,
        replay=replay,
        learner=Usage.total(learner).working("update", "transport"),
        actor_cpu=actor_cpu,
        replay_cpu=replay_cpu,
        learner_cpu=median_of(largest, lambda r: _whole_cores(r) * r.learner.cpu / r.trained),
        idle_actors=idle * job.actors,
        background=background + idle_replay,
        server=server,
        storing=storing,
        remote=remote_share(largest),
    )
    return replace(found, env_per_call=_env_per_call(found, inputs))


def _env_per_call(found: Costs, inputs: ForecastInputs) -> float:
    """Return the env's seconds per sample that would be spread over more envs in an actor."""
    if inputs.sizing.vectorization in ("threads", "async"):
        return found.env_waiting  # The envs wait at the same time.
    if inputs.fewer_envs is None:
        return 0.0
    # A step of n envs takes a + b · n seconds, and two values of n give a.
    (fewer, slower), envs = inputs.fewer_envs, inputs.points[-1].envs_per_actor
    return min(found.env, max(0.0, slower - found.env) * fewer / (envs - fewer))


def _shard_seconds(repeat: Repeat, shards: int) -> float:
    """Return the seconds per sample of all the shards together."""
    usage = repeat.other_roles[SHARDS.name]
    return shards * serving_seconds(usage) / usage.seconds / repeat.samples_per_second


def _shard_call_seconds(job: Sizing) -> float:
    """Return the seconds per sample of the calls to all shards. A batch draws from every shard."""
    calls = 1 / job.rollout_size + job.shards / job.samples_per_update
    return _SHARD_CALL_SECONDS * calls * (job.shards > 1)


def core_equivalents(cpus: float, busy: float, threads_per_core: float) -> float:
    """Return the work that `busy` of `cpus` logical CPUs do, in units of one physical core.

    Physical cores fill first, and count as 1 each. Each further hyperthread counts as 0.15.
    """
    first_threads = min(busy, cpus / threads_per_core)
    return first_threads + SECOND_THREAD * (busy - first_threads)


def network_wait(rollout_seconds: float, link: Link | None, look_ahead: bool) -> float:
    """Return the seconds per rollout that an actor waits for the network.

    Without `look_ahead`, that is one round trip. An actor that requests its permit one rollout
    ahead completes two rollouts per round trip, so it waits max(0, round trip − rollout) ÷ 2.
    """
    trip = link.round_trip_seconds if link else 0.0
    return max(0.0, trip - rollout_seconds) / 2 if look_ahead else trip


def _transport_at(points: Sequence[Point], measured: list[float], length: int) -> float:
    """Extrapolate the transport seconds per sample to rollouts of `length` steps.

    The fitted model is a + b ÷ length, where a is the cost of the bytes and b that of each call.
    """
    calls = [1 / point.rollout_length for point in points]
    if len(set(calls)) == 1:
        return measured[-1]
    slope = min(max(linear_regression(calls, measured).slope, 0.0), measured[-1] / calls[-1])
    return measured[-1] + slope * (1 / length - calls[-1])


def _replay_costs(
    points: Sequence[Point], job: Sizing, seconds: CostOfRepeat
) -> tuple[float, float]:
    """Return the replay's idle load in cores, and its seconds per sample in `job`.

    The cost of a call is the slope of a linear regression of the replay's load on its calls per
    second. The remaining load is split into a constant and a cost for each sample.
    """

    def calls(rollout_length: int) -> float:
        return 1 / (job.columns * rollout_length) + 1 / job.samples_per_update

    rates = [median_of(point, lambda r: r.trained / r.seconds) for point in points]
    served = [rate * calls(point.rollout_length) for rate, point in zip(rates, points, strict=True)]
    loads = [median_of(point, lambda r: seconds(r) / r.replay.seconds) for point in points]
    if max(served) < _LEAST_RANGE * min(served):
        return 0.0, loads[-1] / rates[-1]
    slope = max(linear_regression(served, loads).slope, 0.0)
    per_call = min(slope, loads[-1] / served[-1], _MOST_CALL_SECONDS)
    rest = [load - per_call * count for load, count in zip(loads, served, strict=True)]
    idle = min(_constant_load(rates, rest), _IDLE_REPLAY)
    return idle, (rest[-1] - idle) / rates[-1] + per_call * calls(job.rollout_length)


def _constant_load(rates: list[float], loads: list[float]) -> float:
    """Return the part of a load that does not depend on the rate: the regression's intercept.

    Returns 0 if the rates are too close together to fit a line.
    """
    if max(rates) < _LEAST_RANGE * min(rates):
        return 0.0
    return max(0.0, min(linear_regression(rates, loads).intercept, *loads))


def _network_wait(point: Point, link: Link | None, job: Sizing) -> float:
    """Return the seconds per sample of a point's transport time that were network latency."""
    size = job.columns * point.rollout_length
    work = median_of(point, lambda r: r.actors.working("env_step", "reset", "inference"))
    remote = remote_share(point)
    return remote * network_wait(work * size, link, job.looks_ahead(point.actors * size)) / size


def _env_times(point: Point) -> list[float]:
    return list(map(env_seconds, point.repeats))


def _env_time_grows(points: list[Point]) -> bool:
    """Return whether the env's time per sample rises significantly with the number of actors.

    From the fewest actors to the most, it must rise by over 3% and over two standard errors.
    """
    if len(points) < 2:
        return False
    few, many = _env_times(points[0]), _env_times(points[-1])
    error = math.sqrt(sum(variance(times) / len(times) for times in (few, many)))
    return median(many) - median(few) > max(_NEGLIGIBLE_GROWTH * median(few), 2 * error)


def _env_costs(
    points: list[Point], queueing: Queueing | None, actors: int, crowding: float, grows: bool
) -> tuple[float, float]:
    """Return the env's seconds per sample at `actors` actors, and the time in a shared resource.

    A shared resource, such as a server or a lock, serves one env at a time. `crowding` is the delay
    per added actor, in seconds, that a lack of cores could explain. Only a larger delay counts as
    evidence of a shared resource.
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
    if slope and queueing and queueing.variation > _STEADY_VARIATION:
        # With random arrivals, the Pollaczek–Khinchine formula gives a wait of other actors · s² ÷
        # (2 · step time) for a service time s. This solves it for s.
        shared = max(shared, math.sqrt(2 * slope * alone))
    return env, shared


def _other_cpu(points: list[Point], shards: int) -> tuple[float, float]:
    """Return the CPU use outside the roles' processes, as (constant cores, seconds per sample)."""

    def cores(repeat: Repeat) -> float:
        ours = repeat.actors.cpu / repeat.actors.samples * repeat.collected_per_second
        ours += repeat.learner.cpu / repeat.seconds + repeat.replay.cpu / repeat.replay.seconds
        for role, usage in repeat.other_roles.items():
            processes = shards if role == SHARDS.name else len(repeat.hosts_of(role))
            ours += usage.cpu / usage.seconds * processes
        return _whole_cores(repeat) * max(0.0, repeat.cores_used - ours)

    rates = [median_of(point, lambda r: r.trained / r.seconds) for point in points]
    used = [median_of(point, cores) for point in points]
    background = max(_constant_load(rates, used), min(_IDLE_HEAD, *used))
    return background, (used[-1] - background) / rates[-1]


def _whole_cores(repeat: Repeat) -> float:
    """Return the factor that converts a repeat's CPU seconds to seconds of a physical core.

    The factor is below 1 if hyperthreads had to share physical cores.
    """

    def work(host: HostLoad) -> float:
        return core_equivalents(host.usable_cores, host.cores_used, host.threads_per_core)

    return sum(map(work, machines(repeat.hosts))) / repeat.cores_used if repeat.cores_used else 1.0
