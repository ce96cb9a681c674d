"""The rate that each stage allows, and the rate that they give together."""

import math
from dataclasses import dataclass

import numpy as np

from rollbench.analysis.forecast.costs import Costs, core_equivalents, network_wait
from rollbench.core.metrics.sizing import Bytes, Sizing
from rollbench.core.metrics.survey import Link
from rollbench.results.sweep import Bottleneck

_FAIR_SHARE = 0.5  # a scheduler leaves the learner this much of a core that it must share
_PRECISION = 1.0001
_IDLE_WORKER = 0.025  # the cores that Ray's own processes use on each worker
_CPU_PER_BYTE = 4e-9  # seconds, on each of the two machines that it passes between
_LEAST_CPU = 1e-9  # seconds; a coarse clock can show none
_VERDICTS: dict[str, Bottleneck] = {
    "shared": "env",
    "network": "transport",
    "replay": "replay",
    "learner": "learner",
    "learner_cores": "learner",
    "cpu": "cpu",
    "policy_lag": "policy_lag",
}


@dataclass(frozen=True)
class Cores:
    count: float  # logical CPUs, as clouds count them
    threads_per_core: float = 1.0
    speed: float = 1.0  # of one alone, against those that were measured
    efficiency: float | None = None  # of each when all are busy, if that was measured
    machines: int = 1  # that they are spread over

    @property
    def equivalents(self) -> float:
        """The work of all of them, in such cores running alone."""
        if self.efficiency:
            return self.count * self.efficiency
        return core_equivalents(self.count, self.count, self.threads_per_core)

    @property
    def at_once(self) -> int:
        """A part of a core is a quota, under which work runs at full speed on a whole one."""
        return self.machines * math.ceil(self.count / self.machines)

    def left(self, taken: float) -> float:
        """The equivalents for work on samples, when so many are taken at any rate."""
        return max(self.equivalents - taken, self.equivalents / 2)


@dataclass(frozen=True)
class Hardware:
    cores: Cores
    learner_speedup: float = 1.0
    link: Link | None = None
    learner_cores: Cores | None = None  # where the learner and the replay are apart from the actors
    learner_threads: int | None = None  # if not as many as were measured


@dataclass(frozen=True)
class Projection:
    rate: float
    bottleneck: Bottleneck
    ceilings: dict[str, float]


def project(measured: Costs, job: Sizing, hardware: Hardware) -> Projection:
    costs = measured.on_slower_cores(1 / hardware.cores.speed)
    apart, home = hardware.learner_cores, hardware.learner_cores or hardware.cores
    background = _IDLE_WORKER * hardware.cores.machines if apart else costs.background
    cores = hardware.cores.left(background + costs.idle_actors)
    size, threads = job.rollout_size, hardware.learner_threads or job.learner_threads
    work = costs.env + costs.inference + costs.transport
    waiting = network_wait(work * size, hardware.link, job.looks_ahead(job.round_size)) / size
    sending = _CPU_PER_BYTE * bytes_per_sample(job, job.bytes) if apart and job.bytes else 0.0
    learner = measured.learner / hardware.learner_speedup
    replay_cpu = (measured.replay_cpu + sending) / home.speed
    learner_cpu = measured.learner_cpu * threads / job.learner_threads / hardware.learner_speedup
    beside_actors = sending / hardware.cores.speed if apart else replay_cpu + learner_cpu
    rates = {
        "actors": job.actors / (work + waiting),
        "replay": home.speed / max(measured.replay, _LEAST_CPU),
        "learner": 1 / learner,
        "cpu": cores / max(costs.actor_cpu + beside_actors, _LEAST_CPU),
    }
    if apart:
        central_cpu = max(replay_cpu + learner_cpu, _LEAST_CPU)
        rates["learner_cores"] = apart.left(costs.background) / central_cpu
    beside_learner = replay_cpu + (0.0 if apart else costs.actor_cpu)
    kept = _share_kept(beside_learner / learner, home.at_once, threads)
    if kept > _FAIR_SHARE:
        rates["learner"] *= kept
    else:  # it would share its cores all the time: the machine is out of them
        full = "learner_cores" if apart else "cpu"
        rates[full] = min(rates[full], rates["learner"] * kept)
    if costs.shared:
        rates["shared"] = 1 / costs.shared
    if hardware.link and job.bytes:
        rates["network"] = hardware.link.bytes_per_second / bytes_per_sample(job, job.bytes)
    if limit := job.outstanding_limit:
        # Little's law: a sample is outstanding for a rollout, a round trip and an update at least.
        trip = hardware.link.round_trip_seconds if hardware.link else 0.0
        rates["policy_lag"] = limit / (size * work + trip + job.samples_per_update * learner)

    def possible(rate: float) -> float:
        """Actors queue for cores before the machine is full. Learner and replay take theirs."""
        left = cores + hardware.cores.at_once - hardware.cores.count - rate * beside_actors
        return _sharing_cores(job.actors, work + waiting, costs.actor_cpu, left)

    lowest = min(rates, key=rates.__getitem__)
    low = min(rates[lowest], max(possible(rates[lowest]), _LEAST_CPU))
    high = min(rates[lowest], possible(low))
    while high > _PRECISION * low:
        rate = (low + high) / 2
        low, high = (rate, high) if possible(rate) >= rate else (low, rate)
    parts: dict[Bottleneck, float] = {
        "env": costs.env,
        "inference": costs.inference,
        "transport": costs.transport + waiting,
    }
    return Projection(high, _VERDICTS.get(lowest) or max(parts, key=parts.__getitem__), rates)


def _sharing_cores(actors: int, seconds: float, cpu: float, cores: float) -> float:
    """The actors' rate, when `cpu` of each sample's `seconds` needs one of the cores.

    This is the machine-repair queue: the chances that 0, 1, 2... actors want a core at once.
    """
    if cpu >= seconds or not cpu:
        return min(actors / seconds, cores / cpu if cpu else math.inf)
    wanting = np.arange(1, actors + 1)
    running = np.minimum(wanting, max(cores, 1e-9))
    logs = np.append(0, np.log((actors - wanting + 1) / (seconds - cpu) * cpu / running).cumsum())
    chances = np.exp(logs - logs.max())
    return float(chances[1:] @ running / chances.sum() / cpu)


def bytes_per_sample(job: Sizing, sizes: Bytes) -> float:
    """In the busier direction: rollouts to the replay, or weights from it."""
    rollouts = sizes.step + sizes.first_observation / job.rollout_length
    # Large weights travel once for each host, and small ones once for each actor.
    copies = job.actors if sizes.weights < 100 * 1024 else 1
    return max(rollouts, copies * sizes.weights / max(job.round_size, job.samples_per_update))


def _share_kept(other_load: float, cores: int, threads: int) -> float:
    """The share of its cores that a flat-out learner keeps, although the machine has room.

    Actors and replay wake at random, and would use `other_load` cores at the learner's full rate.
    Work that finds every spare core taken, by Erlang's loss formula, interrupts the learner.
    """
    spare = max(0, cores - threads)
    low, high = _FAIR_SHARE, 1.0
    for _ in range(20):
        kept = (low + high) / 2
        load, overflow = other_load * kept, 1.0
        for core in range(1, spare + 1):
            overflow = load * overflow / (core + load * overflow)
            if overflow < 1e-9:
                break
        low, high = (kept, high) if kept + load * overflow / threads <= 1 else (low, kept)
    return low
