"""What a set of machines would give, by the forecast's model, with the best count of actors."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import cast

from rollbench.analysis.forecast.ceilings import Cores, Hardware, Projection
from rollbench.analysis.forecast.forecasting import FARTHEST, Model
from rollbench.config.machines import MachineKind
from rollbench.core.metrics.sizing import ACTOR_BYTES
from rollbench.core.metrics.survey import Link
from rollbench.results.plan import Limit

USUAL_LINK = Link(round_trip_seconds=1e-3, bytes_per_second=10e9 / 8)
SYSTEM_BYTES = 2**30  # on each machine, for its system and Ray
SAME = 1.02  # rates closer than this factor count as equal

_SETTLED = 1.1
_AROUND = (0.5, 0.7, 0.85, 1, 1.2, 1.5, 2.2)  # times the actors that would just reach a ceiling


@dataclass(frozen=True)
class Fleet:
    learner: MachineKind
    worker: MachineKind | None = None
    workers: int = 0

    @property
    def parts(self) -> list[tuple[MachineKind, int]]:
        return [(self.learner, 1), *([(self.worker, self.workers)] if self.worker else [])]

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
class Staffed:
    fleet: Fleet
    hardware: Hardware
    actors: int
    projection: Projection
    limit: Limit

    @property
    def rate(self) -> float:
        return self.projection.rate


class Staffing:
    def __init__(self, model: Model) -> None:
        self.model, self._sizing = model, model.findings.sizing
        sizing, used = self._sizing, model.largest.repeats[-1].memory_bytes
        subprocesses = model.largest.envs_per_actor * (sizing.vectorization == "async")
        self.actor_bytes = max(ACTOR_BYTES, used.get("actor", 0)) + subprocesses * ACTOR_BYTES
        table = sizing.bytes.table if sizing.bytes else 0  # which a window may not have filled
        self.central_bytes = used.get("learner", 0) + max(used.get("replay", 0), table)

    def best(self, fleet: Fleet) -> Staffed | None:
        """With the fewest actors that give its best rate. None if it cannot run the job."""
        hardware, caps = self._hardware(fleet), self._caps(fleet)
        most = int(min(caps.values()))
        tried = {n: self.model.project(n, hardware) for n in self._counts(fleet, hardware, most)}
        if not tried:
            return None
        fastest = max(each.rate for each in tried.values())
        actors = min(n for n, each in tried.items() if each.rate * SAME >= fastest)
        ceilings = dict(tried[actors].ceilings)
        own = ceilings.pop("actors")
        lowest = cast(Limit, min(ceilings, key=ceilings.__getitem__))
        if own * most / actors < ceilings[lowest]:
            lowest = min(caps, key=caps.__getitem__)
        return Staffed(fleet, hardware, actors, tried[actors], lowest)

    def memory(self, fleet: Fleet, actors: int) -> int:
        """That each machine with actors needs."""
        each = math.ceil(actors / max(1, fleet.workers)) * self.actor_bytes
        return SYSTEM_BYTES + each + (0 if fleet.worker else self.central_bytes)

    def _hardware(self, fleet: Fleet) -> Hardware:
        learner, worker = fleet.learner, fleet.worker
        speedup, threads = learner.learner_speed or learner.core_speed, learner.learner_threads
        if worker is None:
            return Hardware(_cores(learner, 1), speedup, learner_threads=threads)
        usual = self.model.findings.link or USUAL_LINK
        widths = [
            count * (kind.network_gbps * 1e9 / 8 if kind.network_gbps else usual.bytes_per_second)
            for kind, count in fleet.parts
        ]
        link = Link(usual.round_trip_seconds, min(widths))
        return Hardware(_cores(worker, fleet.workers), speedup, link, _cores(learner, 1), threads)

    def _caps(self, fleet: Fleet) -> dict[Limit, float]:
        """The most actors, for each reason."""
        spare = _usable_bytes(fleet.learner) - self.central_bytes
        room = spare / self.actor_bytes
        if fleet.worker and spare >= 0:
            each = _usable_bytes(fleet.worker) / self.actor_bytes
            room = fleet.workers * (each if math.isinf(each) else math.floor(each))
        return {
            "policy_lag": self._sizing.most_actors,
            "memory": room,
            "reach": FARTHEST * self.model.largest.actors,
        }

    def _counts(self, fleet: Fleet, hardware: Hardware, most: int) -> Iterator[int]:
        """Worth trying. They put as many actors on each worker, unless that would be too many."""
        hosts = max(1, fleet.workers)
        if most < hosts:
            return
        tried, enough = 0, float(hosts)
        while enough > _SETTLED * tried:  # more actors have shorter rollouts, which moves a ceiling
            tried = int(enough)
            ceilings = dict(self.model.project(tried, hardware).ceilings)
            one = ceilings.pop("actors") / tried
            enough = min(most, math.ceil(min(ceilings.values()) / one))
        for wanted in {
            min(most, hosts * math.ceil(n * by / hosts)) for n in {tried, enough} for by in _AROUND
        }:
            yield from next(([n] for n in range(wanted, hosts - 1, -1) if self._fits(n)), [])

    def _fits(self, actors: int) -> bool:
        return self._sizing.at(actors).fits


def _cores(kind: MachineKind, count: int) -> Cores:
    each = kind.threads_per_core, kind.core_speed, kind.core_efficiency
    return Cores(count * kind.cores, *each, machines=count)


def _usable_bytes(kind: MachineKind) -> float:
    return kind.memory_gib * 2**30 - SYSTEM_BYTES if kind.memory_gib else math.inf
