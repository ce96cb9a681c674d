"""The rate that each stage allows, and the rate that they give together."""

import math
from dataclasses import dataclass

import numpy as np

from rollbench.analysis.costs import Costs, core_equivalents, network_wait
from rollbench.config.job import Job
from rollbench.core.frames import new_bytes
from rollbench.core.survey import Link
from rollbench.results.sweep import Bottleneck

_FAIR_SHARE = 0.5  # a scheduler leaves the learner this much of a core that it must share
_MOST_SPARE = 1024
_LEAST_CPU = 1e-9  # seconds; a coarse clock can show none
_VERDICTS: dict[str, Bottleneck] = {
    "shared": "env",
    "network": "transport",
    "replay": "replay",
    "learner": "learner",
    "cpu": "cpu",
    "policy_lag": "policy_lag",
}


@dataclass(frozen=True)
class Hardware:
    cores: float  # logical CPUs, as clouds count them
    threads_per_core: float = 1.0
    learner_speedup: float = 1.0
    link: Link | None = None


@dataclass(frozen=True)
class Projection:
    rate: float
    bottleneck: Bottleneck
    ceilings: dict[str, float]


def project(costs: Costs, job: Job, hardware: Hardware) -> Projection:
    cores = core_equivalents(hardware.cores, hardware.cores, hardware.threads_per_core)
    cores = max(cores - costs.background, cores / 2)
    size = job.collector.rollout_size
    work = costs.env + costs.inference + costs.transport
    waiting = network_wait(work * size, hardware.link, job.look_ahead) / size
    learner = costs.learner / hardware.learner_speedup
    central_cpu = costs.replay_cpu + costs.learner_cpu / hardware.learner_speedup
    rates = {
        "actors": job.actors / (work + waiting),
        "replay": 1 / max(costs.replay, _LEAST_CPU),
        "learner": 1 / learner,
        "cpu": cores / max(costs.actor_cpu + central_cpu, _LEAST_CPU),
    }
    other_load = (costs.actor_cpu + costs.replay_cpu) / learner
    kept = _share_kept(other_load, hardware.cores, job.compute.threads)
    if kept > _FAIR_SHARE:
        rates["learner"] *= kept
    else:  # it would share its cores all the time: the machine is out of them
        rates["cpu"] = min(rates["cpu"], rates["learner"] * kept)
    if costs.shared:
        rates["shared"] = 1 / costs.shared
    if hardware.link:
        rates["network"] = hardware.link.bytes_per_second / _bytes_per_sample(job)
    if math.isfinite(limit := job.demand.outstanding_limit):
        # Little's law: a sample is outstanding for a rollout, a round trip and an update at least.
        trip = hardware.link.round_trip_seconds if hardware.link else 0.0
        rates["policy_lag"] = limit / (size * work + trip + job.demand.samples_per_update * learner)

    lowest = min(rates, key=rates.__getitem__)
    # Actors queue for cores before the machine is full. The learner and the replay take theirs.
    low, high = 0.0, rates[lowest]
    for _ in range(20):
        rate = (low + high) / 2
        possible = _sharing_cores(
            job.actors, work + waiting, costs.actor_cpu, cores - rate * central_cpu
        )
        low, high = (rate, high) if possible >= rate else (low, rate)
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


def _bytes_per_sample(job: Job) -> float:
    """In the busier direction: rollouts to the replay, or weights from it."""
    policy, length = job.collector.policy, job.collector.rollout_length
    observations = new_bytes(policy.spaces) + policy.spaces.observations.nbytes / length
    rollouts = observations + 4 * policy.spaces.actions.size + 10
    # Large weights travel once for each host, and small ones once for each actor.
    copies = job.actors if 4 * policy.size < 100 * 1024 else 1
    return max(
        rollouts, copies * 4 * policy.size / max(job.round_size, job.demand.samples_per_update)
    )


def _share_kept(other_load: float, cores: float, threads: int) -> float:
    """The share of its cores that a flat-out learner keeps, although the machine has room.

    Actors and replay wake at random, and would use `other_load` cores at the learner's full rate.
    Work that finds every spare core taken, by Erlang's loss formula, interrupts the learner.
    """
    spare = min(max(0, int(cores) - threads), _MOST_SPARE)
    low, high = _FAIR_SHARE, 1.0
    for _ in range(20):
        kept = (low + high) / 2
        load, overflow = other_load * kept, 1.0
        for core in range(1, spare + 1):
            overflow = load * overflow / (core + load * overflow)
        low, high = (kept, high) if kept + load * overflow / threads <= 1 else (low, kept)
    return low
