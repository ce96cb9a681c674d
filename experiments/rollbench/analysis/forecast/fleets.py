"""Predicts the throughput of a fleet of machines, and chooses the number of actors for it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import cast

from rollbench.actors.inference.batching import CallCost
from rollbench.analysis.forecast.ceilings import WORTH_NAMING, Cores, Hardware, Projection
from rollbench.analysis.forecast.forecasting import FARTHEST, ForecastModel
from rollbench.analysis.forecast.serving import Probed, ProbedActor, ProbedServer
from rollbench.config.machines import MachineKind
from rollbench.core.metrics.sizing import ACTOR_BYTES, Sizing
from rollbench.core.metrics.survey import Link
from rollbench.results.plan import Limit
from rollbench.runtime.roles import INFERENCE

USUAL_LINK = Link(round_trip_seconds=1e-3, bytes_per_second=10e9 / 8)
SYSTEM_BYTES = 2**30  # The memory reserved on each machine for the OS and Ray.
SAME = 1.02  # Two rates count as equal if they are within this factor.

# A plan leaves the measured inference, envs or shards only for this many times the rate.
_WORTH_SWITCHING = 1.1
_MOST_SHARDS = 16
_CONVERGED = 1.1  # The search for an actor count stops when it grows by less than this factor.
# The actor counts to try, as multiples of the count that just reaches the lowest ceiling.
_TRIED_MULTIPLES = (0.5, 0.7, 0.85, 1, 1.2, 1.5, 2.2)


@dataclass(frozen=True)
class Fleet:
    """One machine for the learner and the replay, and any number of identical actor machines.

    Without worker machines, the actors run on the learner's machine.
    """

    learner: MachineKind
    worker: MachineKind | None = None
    workers: int = 0

    @property
    def parts(self) -> list[tuple[MachineKind, int]]:
        return [(self.learner, 1), *([(self.worker, self.workers)] if self.worker else [])]

    @property
    def serves_on_workers(self) -> bool:
        """Whether central inference would run on each worker, as it does in a run without a GPU."""
        return self.worker is not None and not self.learner.has_gpu

    @property
    def price(self) -> float:
        return sum(kind.price_per_hour * count for kind, count in self.parts)

    @property
    def cores(self) -> float:
        return sum(kind.cores * count for kind, count in self.parts)

    @property
    def machines(self) -> dict[str, int]:
        counts: dict[str, int] = {}
        for kind, count in self.parts:
            counts[kind.name] = counts.get(kind.name, 0) + count
        return counts


@dataclass(frozen=True)
class FleetForecast:
    """A fleet with its chosen number of actors, its predicted rate, and what limits that rate."""

    fleet: Fleet
    hardware: Hardware
    actors: int
    projection: Projection
    limit: Limit
    job: Sizing  # This says where inference runs.

    @property
    def rate(self) -> float:
        return self.projection.rate


@dataclass(frozen=True)
class MemoryNeeds:
    """The bytes of memory that a job needs."""

    actor: int  # For each actor.
    learner: int  # For the roles on the learner's machine.
    worker: int = 0  # For the inference server on each worker, if there is one.


class ActorChooser:
    """Chooses the number of actors for a fleet, within its memory and the job's lag bound."""

    def __init__(self, model: ForecastModel) -> None:
        self.model, self._sizing = model, model.inputs.sizing
        sizing, used = self._sizing, model.largest.repeats[-1].memory_bytes
        subprocesses = model.largest.envs_per_actor * (sizing.vectorization == "async")
        self.actor_bytes = max(ACTOR_BYTES, used.get("actor", 0)) + subprocesses * ACTOR_BYTES
        # Use the size of a full table, because a short measurement may not have filled it.
        table = sizing.bytes.table if sizing.bytes else 0
        self.central_bytes = used.get("learner", 0) + max(used.get("replay", 0), table)
        # The learner also holds torch and the network, so it bounds a server that was not measured.
        self.server_bytes = used.get(INFERENCE.noun, used.get("learner", 0))

    def best(self, fleet: Fleet) -> FleetForecast | None:
        """Return a fleet's forecast with its faster kind of inference.

        Returns None if the fleet cannot run the job.
        """

        def merit(each: FleetForecast) -> float:
            as_measured = each.job.inference == self._sizing.inference
            return each.rate * (_WORTH_SWITCHING if as_measured else 1)

        return max(self.each_way(fleet), key=merit, default=None)

    def each_way(self, fleet: Fleet) -> list[FleetForecast]:
        """Return a fleet's forecast for each kind of inference whose cost on it is known."""
        server, actor = _probed_server(fleet), _probed_actor(fleet.worker or fleet.learner)
        measured = self.model.costs(self.model.largest.actors).server
        ways: list[Probed | None]
        if measured is None:
            ways = [None, server] if server else [None]
        else:
            is_known = server or not (measured.on_gpu and fleet.serves_on_workers)
            ways = [server] if is_known else []
            ways += [actor] if actor else []
        hardware = self._hardware(fleet)
        found = (self._fewest_actors(fleet, replace(hardware, inference=way)) for way in ways)
        return [self._relieved(each) for each in found if each]

    def _relieved(self, found: FleetForecast) -> FleetForecast:
        """Give actors fewer envs, or the replay more shards, while that lifts the limit."""
        job, hardware, changed = found.job, found.hardware, []
        width = self._sizing.columns // self.model.largest.envs_per_actor
        can_narrow = job.call_share is not None and job.inference == "actor"
        if found.limit == "policy_lag" and can_narrow and job.columns % (2 * width) == 0:
            changed = [replace(hardware, columns=job.columns // 2)]
        if found.limit in ("replay", "shards") and job.shards < _MOST_SHARDS:
            changed = [replace(hardware, shards=factor * job.shards) for factor in (2, 4)]
        for each in changed:
            better = self._fewest_actors(found.fleet, each)
            if better and better.rate > _WORTH_SWITCHING * found.rate:
                return self._relieved(better)
        return found

    def needs(self, fleet: Fleet, job: Sizing) -> MemoryNeeds:
        if job.inference != "actor" and fleet.serves_on_workers:
            return MemoryNeeds(self.actor_bytes, self.central_bytes, self.server_bytes)
        if job.inference != "actor":
            return MemoryNeeds(self.actor_bytes, self.central_bytes + self.server_bytes)
        # An actor that was measured without a network needs as much for one as the server did.
        network = 0 if self._sizing.inference == "actor" else self.server_bytes
        return MemoryNeeds(self.actor_bytes + network, self.central_bytes)

    def memory(self, fleet: Fleet, job: Sizing) -> int:
        """Return the bytes of memory that each machine with actors on it needs."""
        needs = self.needs(fleet, job)
        actors = math.ceil(job.actors / max(1, fleet.workers)) * needs.actor
        return SYSTEM_BYTES + actors + (needs.worker if fleet.worker else needs.learner)

    def _fewest_actors(self, fleet: Fleet, hardware: Hardware) -> FleetForecast | None:
        """Return the forecast with the fewest actors that come within 2% of the best rate."""
        job = hardware.sized(self._sizing)
        caps = self._actor_limits(fleet, job)
        most = int(min(caps.values()))
        tried = {
            n: self.model.project(n, hardware)
            for n in self._candidate_counts(fleet, hardware, most)
        }
        if not tried:
            return None
        fastest = max(each.rate for each in tried.values())
        actors = min(n for n, each in tried.items() if each.rate * SAME >= fastest)
        ceilings = self._ceilings(actors, hardware, most)
        own = ceilings.pop("actors")
        lowest = cast(Limit, min(ceilings, key=ceilings.__getitem__))
        if own * most / actors < ceilings[lowest]:
            lowest = min(caps, key=caps.__getitem__)
        if lowest == "policy_lag":  # The bound is named only if removing it would help.
            ceilings.pop(lowest, None)
            if min(ceilings.values()) < WORTH_NAMING * fastest:
                lowest = cast(Limit, min(ceilings, key=ceilings.__getitem__))
        return FleetForecast(fleet, hardware, actors, tried[actors], lowest, job.at(actors))

    def _ceilings(self, actors: int, hardware: Hardware, most: int) -> dict[str, float]:
        """Return the ceilings for `actors` actors, but the inference server's for `most` actors.

        More actors make larger batches, so only that ceiling says whether more actors would help.
        """
        ceilings = dict(self.model.project(actors, hardware).ceilings)
        if "inference" in ceilings:
            ceilings["inference"] = self.model.project(most, hardware).ceilings["inference"]
        return ceilings

    def _hardware(self, fleet: Fleet) -> Hardware:
        learner, worker = fleet.learner, fleet.worker
        speedup, threads = learner.learner_speed or learner.core_speed, learner.learner_threads
        if worker is None:
            return Hardware(_cores(learner, 1), speedup, learner_threads=threads)
        usual = self.model.inputs.link or USUAL_LINK
        bandwidths = [
            count * (kind.network_gbps * 1e9 / 8 if kind.network_gbps else usual.bytes_per_second)
            for kind, count in fleet.parts
        ]
        link = Link(usual.round_trip_seconds, min(bandwidths))
        cores = _cores(worker, fleet.workers)
        servers = fleet.workers if fleet.serves_on_workers else 0
        apart = Hardware(cores, speedup, link, _cores(learner, 1), threads, remote=1.0)
        return replace(apart, own_servers=servers, worker_hosts=fleet.workers)

    def _actor_limits(self, fleet: Fleet, job: Sizing) -> dict[Limit, float]:
        """Return the most actors that the lag bound, memory and the forecast's range allow."""
        needs = self.needs(fleet, job)
        spare = _usable_bytes(fleet.learner) - needs.learner
        room = spare / needs.actor
        if fleet.worker and spare >= 0:
            each = (_usable_bytes(fleet.worker) - needs.worker) / needs.actor
            room = fleet.workers * (each if math.isinf(each) else math.floor(each))
        return {
            "policy_lag": job.most_actors,
            "memory": room,
            "reach": FARTHEST * self.model.largest.actors,
        }

    def _candidate_counts(self, fleet: Fleet, hardware: Hardware, most: int) -> Iterator[int]:
        """Yield the actor counts worth trying: those near the count that reaches a ceiling.

        Each count is a multiple of the number of worker machines, unless that would exceed a limit.
        """
        hosts = max(1, fleet.workers)
        if most < hosts:
            return
        job, tried, enough = hardware.sized(self._sizing), 0, float(hosts)
        # Iterate, because more actors have shorter rollouts, which changes the ceilings.
        while enough > _CONVERGED * tried:
            tried = int(enough)
            ceilings = self._ceilings(tried, hardware, most)
            one = ceilings.pop("actors") / tried
            enough = min(most, math.ceil(min(ceilings.values()) / one))
        for wanted in {
            min(most, hosts * math.ceil(n * by / hosts))
            for n in {tried, enough}
            for by in _TRIED_MULTIPLES
        }:
            yield from next(([n] for n in range(wanted, hosts - 1, -1) if job.at(n).fits), [])


def _cores(kind: MachineKind, count: int) -> Cores:
    each = kind.threads_per_core, kind.core_speed, kind.core_efficiency
    return Cores(count * kind.cores, *each, machines=count)


def _probed_server(fleet: Fleet) -> ProbedServer | None:
    kind = fleet.learner
    if fleet.worker and fleet.serves_on_workers:
        kind = fleet.worker
        if kind.has_gpu:  # The probe timed its GPU, which a planned worker does not use.
            return None
    if kind.inference_call_seconds is None or kind.inference_row_seconds is None:
        return None
    call = CallCost(kind.inference_call_seconds, kind.inference_row_seconds)
    return ProbedServer(call, kind.inference_threads, kind.has_gpu)


def _probed_actor(kind: MachineKind) -> ProbedActor | None:
    return ProbedActor(kind.actor_inference_seconds) if kind.actor_inference_seconds else None


def _usable_bytes(kind: MachineKind) -> float:
    return kind.memory_gib * 2**30 - SYSTEM_BYTES if kind.memory_gib else math.inf
