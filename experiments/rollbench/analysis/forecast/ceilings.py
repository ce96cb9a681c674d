"""Models a pipeline's throughput from the ceiling of each stage, in samples per second.

A stage's ceiling is the rate that it would allow if nothing else limited the pipeline.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from rollbench.analysis.forecast.costs import Costs, core_equivalents, network_wait
from rollbench.analysis.forecast.serving import STREAM_CPU, Probed, ProbedActor, Service
from rollbench.core.metrics.sizing import Bytes, Sizing
from rollbench.core.metrics.survey import Link
from rollbench.results.sweep import Bottleneck

WORTH_NAMING = 1.1
"""The lag bound is named as the limit only if removing it would give this many times the rate."""

_FAIR_SHARE = 0.5  # The OS scheduler leaves the learner at least this fraction of a shared core.
_PRECISION = 1.0001  # Bisection stops when its bounds are within this factor.
_IDLE_WORKER = 0.025  # The cores that Ray's own processes use on each worker machine.
_CPU_PER_BYTE = 4e-9  # CPU seconds to transfer one byte, paid by both sender and receiver.
_LEAST_CPU = 1e-9  # A lower bound in seconds, because a coarse clock can measure a cost of 0.
_BOTTLENECKS: dict[str, Bottleneck] = {
    "shared": "env",
    "network": "transport",
    "inference": "inference",
    "replay": "replay",
    "shards": "replay",
    "learner": "learner",
    "learner_cores": "learner",
    "cpu": "cpu",
    "policy_lag": "policy_lag",
}


@dataclass(frozen=True)
class Cores:
    """The CPUs of one machine, or of several identical machines together."""

    count: float  # Logical CPUs (vCPUs), in total.
    threads_per_core: float = 1.0
    speed: float = 1.0  # The speed of one core running alone, relative to the measured machine.
    # The speed of each CPU when all are busy ÷ its speed alone, if that was measured.
    efficiency: float | None = None
    machines: int = 1  # The number of machines that the CPUs are spread over.

    @property
    def equivalents(self) -> float:
        """Return the capacity of all these CPUs, in units of one physical core running alone."""
        if self.efficiency:
            return self.count * self.efficiency
        return core_equivalents(self.count, self.count, self.threads_per_core)

    @property
    def at_once(self) -> int:
        """Return how many threads can run at once, rounding each machine's CPUs up.

        A fractional CPU count is a container's quota. Within the quota, a thread runs at full speed
        on a whole core.
        """
        return self.machines * math.ceil(self.count / self.machines)

    def left(self, taken: float) -> float:
        """Return the capacity, in cores, that remains after a constant load of `taken` cores.

        At least half of the capacity always remains.
        """
        return max(self.equivalents - taken, self.equivalents / 2)


@dataclass(frozen=True)
class Hardware:
    """The CPUs, learner speed and network that a forecast assumes."""

    cores: Cores
    learner_speedup: float = 1.0
    link: Link | None = None
    # The CPUs of the machine for the learner and the replay, if the actors run on other machines.
    learner_cores: Cores | None = None
    learner_threads: int | None = None  # None means as many as in the measured run.
    remote: float = 0.0  # The share of the actors that are not on the learner's machine.
    inference: Probed | None = None  # None means that inference runs as in the measured run.
    # With central inference, each of this many machines has a server for its own actors. If it is
    # 0, all actors use one server on the learner's machine.
    own_servers: int = 0
    worker_hosts: int = 1  # The number of machines that the remote actors are on.
    columns: int | None = None  # The samples in one step of an actor, if not as measured.
    shards: int | None = None  # The number of replay shards, if not as measured.

    @property
    def streamed(self) -> float:
        """The share of the actors that would reach an inference server over the link."""
        return 0.0 if self.own_servers else self.remote

    @property
    def server_cores(self) -> Cores:
        """The CPUs of a machine that runs an inference server."""
        if not self.own_servers:
            return self.learner_cores or self.cores
        return replace(self.cores, count=self.cores.count / self.own_servers, machines=1)

    def sized(self, job: Sizing) -> Sizing:
        """Return a job's sizes with the envs, shards, inference and threads that it has here."""
        job = replace(job, columns=self.columns or job.columns, shards=self.shards or job.shards)
        if isinstance(self.inference, ProbedActor):
            return replace(job, inference="actor", inference_threads=1)
        if self.inference:
            return replace(job, inference="central", inference_threads=self.inference.threads)
        return replace(job, inference_threads=min(job.inference_threads, self.server_cores.at_once))


@dataclass(frozen=True)
class Projection:
    """A predicted rate in samples per second, its bottleneck, and the ceiling of each stage."""

    rate: float
    bottleneck: Bottleneck
    ceilings: dict[str, float]


def project(measured: Costs, job: Sizing, hardware: Hardware) -> Projection:
    """Predict a job's samples per second on some hardware, from its measured costs per sample.

    A stage's ceiling is its capacity ÷ its cost per sample. For example, the actors' ceiling is
    actors ÷ seconds per sample, and the CPU's is cores ÷ CPU seconds per sample. The prediction is
    the lowest ceiling, reduced further if actors must queue for cores.
    """
    swept, job = job, hardware.sized(job)
    measured = measured.resized(swept, job).resharded(swept, job)
    measured = measured.with_remote_actors(hardware.remote, job)
    costs = measured.on_slower_cores(1 / hardware.cores.speed)
    costs = costs.with_inference(hardware.inference, job.columns)
    apart, learner_host = hardware.learner_cores, hardware.learner_cores or hardware.cores
    background = _IDLE_WORKER * hardware.cores.machines if apart else costs.background
    cores = hardware.cores.left(background + costs.idle_actors)
    size, threads = job.rollout_size, hardware.learner_threads or job.learner_threads
    service, trip, streaming = _served(costs, job, hardware)
    work = costs.env + costs.inference + costs.transport + trip + service.wait
    actor_cpu = costs.actor_cpu + streaming / hardware.cores.speed
    waiting = network_wait(work * size, hardware.link, job.looks_ahead(job.round_size)) / size
    traffic = bytes_per_sample(job, job.bytes, hardware) if job.bytes else 0.0
    sending = _CPU_PER_BYTE * traffic if apart else 0.0
    learner = measured.learner / hardware.learner_speedup
    replay_cpu = (measured.replay_cpu + sending) / learner_host.speed
    on_workers = bool(apart and hardware.own_servers)  # Whether the servers are on the workers.
    serving_cpu = replay_cpu + streaming / learner_host.speed + (0.0 if on_workers else service.cpu)
    workers_cpu = sending / hardware.cores.speed + (service.cpu if on_workers else 0.0)
    learner_cpu = measured.learner_cpu * threads / job.learner_threads / hardware.learner_speedup
    beside_actors = workers_cpu if apart else serving_cpu + learner_cpu
    rates = {
        "actors": job.actors / (work + waiting),
        "replay": learner_host.speed / max(measured.replay, _LEAST_CPU),
        "learner": 1 / learner,
        "cpu": cores / max(actor_cpu + beside_actors, _LEAST_CPU),
    }
    if measured.shard:
        rates["shards"] = learner_host.speed / measured.shard
    if apart:
        central_cpu = max(serving_cpu + learner_cpu, _LEAST_CPU)
        rates["learner_cores"] = apart.left(costs.background) / central_cpu
    if server := costs.server:
        # The server's one Python process also relays every stream.
        rates["inference"] = min(service.ceiling, learner_host.speed / max(streaming, _LEAST_CPU))
        if server.on_gpu and not on_workers:  # The learner takes turns with one server on its GPU.
            serving = server.per_request / server.samples / max(1, hardware.own_servers)
            rates["learner"] = 1 / (learner + serving)
    beside_learner = serving_cpu + (0.0 if apart else actor_cpu)
    kept = _learner_core_share(beside_learner / learner, learner_host.at_once, threads)
    if kept > _FAIR_SHARE:
        rates["learner"] *= kept
    else:  # The learner would share its cores all the time, so the bottleneck is the CPU.
        full = "learner_cores" if apart else "cpu"
        rates[full] = min(rates[full], rates["learner"] * kept)
    if costs.shared:
        rates["shared"] = 1 / costs.shared
    if hardware.link and traffic:
        rates["network"] = hardware.link.bytes_per_second / traffic
    if limit := job.outstanding_limit:
        # By Little's law, rate = outstanding samples ÷ the time that each is outstanding. That time
        # is at least one rollout, one network round trip and one update.
        delay = hardware.link.round_trip_seconds if hardware.link else 0.0
        rates["policy_lag"] = limit / (size * work + delay + job.samples_per_update * learner)

    def actors_rate_at(rate: float) -> float:
        """Return the actors' rate on the cores that the learner and replay leave at `rate`.

        Actors begin to queue for cores before the machine is fully loaded.
        """
        left = cores + hardware.cores.at_once - hardware.cores.count - rate * beside_actors
        return _rate_on_shared_cores(job.actors, work + waiting, actor_cpu, left)

    # Bisect for the highest rate, up to the lowest ceiling, that the actors can sustain.
    lowest = min(rates, key=rates.__getitem__)
    low = min(rates[lowest], max(actors_rate_at(rates[lowest]), _LEAST_CPU))
    high = min(rates[lowest], actors_rate_at(low))
    while high > _PRECISION * low:
        rate = (low + high) / 2
        low, high = (rate, high) if actors_rate_at(rate) >= rate else (low, rate)
    parts: dict[Bottleneck, float] = {
        "env": costs.env,
        "inference": costs.inference + service.wait,
        "transport": costs.transport + waiting + trip,
    }
    runner_up = sorted(rates, key=rates.__getitem__)[1]
    if lowest == "policy_lag" and rates[runner_up] < WORTH_NAMING * rates[lowest]:
        lowest = runner_up
    return Projection(high, _BOTTLENECKS.get(lowest) or max(parts, key=parts.__getitem__), rates)


def _served(costs: Costs, job: Sizing, hardware: Hardware) -> tuple[Service, float, float]:
    """Return the inference servers' `Service`, and two costs of using a server on another host.

    The costs are the network's round trip on every step, and the CPU time at each end of the gRPC
    stream. Both are in seconds per sample, averaged over all actors.
    """
    if (server := costs.server) is None:
        return Service(0.0, 0.0, math.inf), 0.0, 0.0
    if hardware.inference is None:  # A probed server was timed on its own machine.
        server = server.on_cores(hardware.server_cores.speed, hardware.server_cores.at_once)
    requests = hardware.streamed / server.samples
    trip = requests * server.trips * hardware.link.round_trip_seconds if hardware.link else 0.0
    away = costs.env + costs.inference + costs.transport + trip
    servers = min(job.actors, max(1, hardware.own_servers))
    service = server.serve(job.actors / servers, away)
    return replace(service, ceiling=servers * service.ceiling), trip, requests * STREAM_CPU


def _rate_on_shared_cores(actors: int, seconds: float, cpu: float, cores: float) -> float:
    """Return the total samples per second of actors that compete for a number of cores.

    A sample takes `seconds`, of which `cpu` seconds need a core. This is the machine-repair
    (finite-source) queue. If k actors want a core with probability P(k), then

        P(k) ÷ P(k − 1) = (actors − k + 1) · cpu ÷ (seconds − cpu) ÷ min(k, cores)

    and the rate is the expected number of busy cores ÷ `cpu`.
    """
    if cpu >= seconds or not cpu:
        return min(actors / seconds, cores / cpu if cpu else math.inf)
    wanting = np.arange(1, actors + 1)
    running = np.minimum(wanting, max(cores, 1e-9))
    logs = np.append(0, np.log((actors - wanting + 1) / (seconds - cpu) * cpu / running).cumsum())
    probabilities = np.exp(logs - logs.max())
    return float(probabilities[1:] @ running / probabilities.sum() / cpu)


def bytes_per_sample(job: Sizing, sizes: Bytes, hardware: Hardware) -> float:
    """Return the network bytes per sample in whichever direction carries more.

    Rollouts travel from the actors to the replay, and weights travel the other way. With one
    inference server beside the learner, the weights stay there, and each observation travels twice.
    """
    rollouts = sizes.step + sizes.first_observation / job.rollout_length
    if job.inference != "actor" and not hardware.own_servers:
        return rollouts + sizes.first_observation
    # Large weights travel once for each host, and small ones once for each process that acts.
    readers = job.actors if job.inference == "actor" else hardware.own_servers
    copies = readers if sizes.weights < 100 * 1024 else min(readers, hardware.worker_hosts)
    return max(rollouts, copies * sizes.weights / max(job.round_size, job.samples_per_update))


def _learner_core_share(other_load: float, cores: int, threads: int) -> float:
    """Return the fraction of its cores' time that a fully busy learner gets, from 0.5 to 1.

    The actors and the replay wake at random times, and would use `other_load` cores at the
    learner's full rate. If they find every spare core busy, they preempt the learner. Erlang's B
    formula gives the probability B of that, and the fraction k solves

        k + k · other_load · B ÷ threads = 1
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
