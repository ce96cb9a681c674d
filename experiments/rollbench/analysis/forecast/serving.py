"""Models the inference server: what a call costs, how large its batches grow, and actors' waits."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import linear_regression

from rollbench.actors.inference.batching import CallCost
from rollbench.analysis.forecast.inputs import Declined, median_of
from rollbench.config.inference import ROUND_TRIP_SECONDS
from rollbench.core.metrics.measurements import Repeat
from rollbench.core.metrics.survey import Link
from rollbench.core.metrics.timers import Phase, Usage
from rollbench.results.figures import counted
from rollbench.results.sweep import Point
from rollbench.runtime.roles import ACTORS, INFERENCE

STREAM_CPU = 5e-4
"""The CPU seconds that one request over a gRPC stream adds, at each end of the stream."""

# A line is fitted only if the largest mean batch is at least this multiple of the smallest.
_LEAST_RANGE = 1.3
_ASSUMED_QUEUEING = 0.25  # `Server.queueing` for a server that no sweep has measured.
_PRECISION = 1.0001  # Bisection stops when its bounds are within this factor.


@dataclass(frozen=True)
class ProbedServer:
    """Central inference, as `probe` timed it on the machine that runs the server."""

    call: CallCost
    threads: int
    on_gpu: bool


@dataclass(frozen=True)
class ProbedActor:
    """Inference in each actor, as `probe` timed it on the actors' machine."""

    seconds: float  # One call of the network on one actor's batch.


Probed = ProbedServer | ProbedActor


@dataclass(frozen=True)
class Service:
    """How a server serves some number of actors. Times are in seconds per sample."""

    wait: float  # The time for which an actor waits for replies, without the network link.
    cpu: float
    ceiling: float  # The samples per second if the server never idled and each batch were full.


@dataclass(frozen=True)
class Server:
    """The costs of an inference server, to which an actor sends `parts` requests for each step."""

    fixed: float  # The seconds of one call of the network, regardless of its rows.
    per_request: float  # The seconds that the rows of one request add to a call.
    copying: float  # The seconds to copy one request in and its reply out.
    samples: float  # The samples that one request yields.
    # The time that a request waits for its batch to start ÷ the batch's time, with many actors.
    queueing: float
    cores: float  # The cores that the server uses while it is busy.
    on_gpu: bool
    # The time that the link adds to a remote actor's step ÷ the round trip of a Ray call.
    trips: float = 1.0
    parts: int = 1  # This is 2 if an actor steps one half of its envs while the other is served.

    @classmethod
    def probed(cls, found: ProbedServer, rows: int, samples: float) -> "Server":
        return cls(
            fixed=found.call.fixed,
            per_request=found.call.per_row * rows,
            copying=ROUND_TRIP_SECONDS / 2,
            samples=samples,
            queueing=_ASSUMED_QUEUEING,
            cores=1 if found.on_gpu else found.threads,
            on_gpu=found.on_gpu,
        )

    def on_cores(self, speed: float, count: float) -> "Server":
        """Return the costs on `count` cores that are `speed` times as fast as those measured.

        Only the part of a call that uses the CPU changes. Threads beyond `count` take turns.
        """
        computing = 0.0 if self.on_gpu else min(1.0, self.cores)
        crowding = max(1.0, self.cores / count)
        slower = 1 + computing * (crowding / speed - 1)
        return replace(
            self,
            fixed=self.fixed * slower,
            per_request=self.per_request * slower,
            copying=self.copying / speed,
            cores=self.cores if self.on_gpu else self.cores / speed / slower,
        )

    def sped_up(self, factor: float) -> "Server":
        return replace(self, fixed=self.fixed / factor, per_request=self.per_request / factor)

    def serve(self, actors: float, away: float) -> Service:
        """Return the service for actors that each spend `away` seconds per sample on other work.

        A batch holds the requests that arrive during one call and the server's wait for stragglers,
        which lasts up to `fixed`. If each actor takes T seconds for a step, and works for h seconds
        on the samples of one request, then

            batch = parts · actors ÷ T · (call(batch) + fixed),  from 1 to parts · actors
            T = max(parts · h, h + (1 + queueing) · call(batch))
        """
        work, requests = away * self.samples, self.parts * actors
        queueing = self.queueing * _share_of_others(requests)

        def step(batch: float) -> float:
            return max(self.parts * work, work + (1 + queueing) * self._seconds(batch))

        def arrivals(batch: float) -> float:
            return requests / step(batch) * (self._seconds(batch) + self.fixed)

        low, batch = 1.0, float(requests)
        while batch > _PRECISION * low:
            middle = (low + batch) / 2
            low, batch = (middle, batch) if arrivals(middle) > middle else (low, middle)
        seconds = self._seconds(batch)
        return Service(
            wait=(step(batch) / self.parts - work) / self.samples,
            cpu=self.cores * seconds / batch / self.samples,
            ceiling=requests * self.samples / self._seconds(requests),
        )

    def _seconds(self, requests: float) -> float:
        return self.fixed + (self.per_request + self.copying) * requests


def served(points: Sequence[Point]) -> list[Point]:
    """Return the points at which an inference server ran and was timed."""

    def was_timed(repeat: Repeat) -> bool:
        return bool(repeat.roles.get(INFERENCE.name, Usage()).counts.get("batches"))

    return [point for point in points if all(map(was_timed, point.repeats))]


def check_evidence(points: Sequence[Point]) -> None:
    """Raise `Declined` unless the points show how a call's time grows with its batch."""
    if any(_servers(point.repeats[0]) > 1 and not own_servers(point) for point in points):
        raise Declined(
            "some hosts had a GPU for inference and others used the learner's, and the model "
            "cannot tell their costs apart. Sweep on hosts of one kind"
        )
    if not (points := served(points)):
        raise Declined(
            "no point measured the inference server, because a lone actor runs the network itself. "
            "Sweep at least two larger actor counts too, such as --actors 2,4,8"
        )
    batches = [median_of(point, _batch) for point in points]
    if max(batches) < _LEAST_RANGE * min(batches):
        raise Declined(
            f"the inference server's batches all held about "
            f"{counted(round(max(batches)), 'request')}, so the cost of a larger batch is unknown. "
            f"Sweep more actor counts, such as {2 * points[-1].actors:,} and "
            f"{4 * points[-1].actors:,} too"
        )


def fit_server(points: Sequence[Point], link: Link | None) -> tuple[Server, float]:
    """Return a server's costs, and an actor's own seconds per sample.

    The actor's own time is the rest of its `inference` phase, in which it hands the request over
    and draws actions from the reply.
    """
    points = served(points)
    last = points[-1]
    batches = [median_of(point, _batch) for point in points]
    calls = [median_of(point, lambda r: _per_batch(r, "inference")) for point in points]
    slope = linear_regression(batches, calls).slope if len(set(batches)) > 1 else 0.0
    slope = min(max(slope, 0.0), calls[-1] / batches[-1])
    samples = median_of(last, _samples_per_request)
    rows = median_of(last, lambda r: _timers(r).samples / _timers(r).counts["requests"])
    parts = max(1, round(last.sizing.columns / rows)) if last.sizing else 1
    own, remote = median_of(last, lambda r: _own_seconds(r, parts)), streamed_share(last)
    trips = 1.0
    if link and remote:
        trips = min(1.0, own / (remote * link.round_trip_seconds))
        own -= trips * remote * link.round_trip_seconds
    others = _share_of_others(max(2, parts * last.actors / _servers(last.repeats[0])))
    server = Server(
        fixed=calls[-1] - slope * batches[-1],
        per_request=slope,
        copying=median_of(last, lambda r: _per_batch(r, "transport") / _batch(r)),
        samples=samples,
        queueing=median_of(last, lambda r: _queued(r) / _busy_per_batch(r)) / others,
        cores=median_of(last, lambda r: _cores(r, remote)),
        on_gpu=last.repeats[-1].device.device == "cuda",
        trips=trips,
        parts=parts,
    )
    return server, own / samples


def remote_share(point: Point) -> float:
    """Return the share of a point's actors that ran on another host than the learner."""
    return sum(host.actors for host in point.repeats[0].hosts if not host.learner) / point.actors


def own_servers(point: Point) -> int:
    """Return the number of hosts with actors if each ran an inference server, and otherwise 0."""
    hosts = point.repeats[0].hosts_of(ACTORS.name)
    return len(hosts) if all(INFERENCE.name in host.other_roles for host in hosts) else 0


def streamed_share(point: Point) -> float:
    """Return the share of a point's actors that reached their inference server over the network."""
    return 0.0 if own_servers(point) else remote_share(point)


def _servers(repeat: Repeat) -> int:
    return max(1, len(repeat.hosts_of(INFERENCE.name)))


def _share_of_others(requests: float) -> float:
    """Return the share of a server's requests behind which one of them can queue."""
    return 1 - 1 / requests


def _timers(repeat: Repeat) -> Usage:
    return repeat.roles[INFERENCE.name]


def _batch(repeat: Repeat) -> float:
    """Return the mean number of requests in a batch."""
    counts = _timers(repeat).counts
    return counts["requests"] / counts["batches"]


def _per_batch(repeat: Repeat, phase: Phase) -> float:
    """Return the server's seconds per batch in a phase, without its wait for a free core.

    That wait is spread over all phases, since much of it follows a wake-up while `blocked`.
    """
    timers = _timers(repeat)
    had_a_core = max(0.05, timers.seconds - timers.known_starved)
    return timers.share(phase) * had_a_core / timers.counts["batches"]


def _busy_per_batch(repeat: Repeat) -> float:
    return _timers(repeat).busy / _timers(repeat).counts["batches"]


def _queued(repeat: Repeat) -> float:
    counts = _timers(repeat).counts
    return counts["queue_seconds"] / counts["requests"]


def _samples_per_request(repeat: Repeat) -> float:
    """Return the samples that a request yields, which is less than its rows if some envs idle."""
    timers = _timers(repeat)
    rows = timers.samples / timers.counts["requests"]
    if repeat.correction:  # The actors' rate was corrected and the server's was not.
        return rows
    collected = repeat.collected_per_second * timers.seconds / _servers(repeat)
    return min(rows, collected / timers.counts["requests"])


def _own_seconds(repeat: Repeat, parts: int) -> float:
    """Return the seconds per request of an actor's `inference` phase that are not the server's."""
    samples = _samples_per_request(repeat)
    overlapped = (parts - 1) * repeat.actors.working("env_step", "reset") * samples
    exposed = max(0.0, _queued(repeat) + _busy_per_batch(repeat) - overlapped) / parts
    return max(0.0, repeat.actors.working("inference") * samples - exposed)


def _cores(repeat: Repeat, remote: float) -> float:
    """Return the cores that the server used while it was busy, without those for its streams."""
    timers = _timers(repeat)
    cpu = max(timers.cpu - remote * STREAM_CPU * timers.counts["requests"], timers.cpu / 10)
    busy = _per_batch(repeat, "inference") + _per_batch(repeat, "transport")
    return cpu / timers.counts["batches"] / busy
