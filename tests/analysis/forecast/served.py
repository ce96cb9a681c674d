"""Simulates actors and an inference server request by request, so that the true rate is known."""

import random
from dataclasses import dataclass, replace

from benchmarks.rig import point_of
from rollbench.actors.inference.batching import CallCost
from rollbench.core.metrics.device import DeviceReport
from rollbench.core.metrics.measurements import HostLoad
from rollbench.core.metrics.timers import Usage
from tests import pipelines

SERVER_BYTES = 2**30


@dataclass(frozen=True)
class Served:
    """Actors with one env each, whose steps wait, and a server that batches as the real one."""

    step: float = 5e-3
    fixed: float = 8e-3
    per_row: float = 5e-6
    jitter: float = 0.1  # A step's time varies by up to this share.
    cores: float = 0.0  # The cores that the server uses during a call.
    trip: float = 0.0  # If it is not 0, the actors are on another host.
    device: str = "cpu"
    hosts: int = 1  # If it is not 1, so many other hosts each have a server for their own actors.

    def simulate(self, actors, batches=1500):
        """Return the server's timers for one second."""
        rng, cost = random.Random(0), CallCost(self.fixed, self.per_row)
        away = self.step + self.trip
        asks = [rng.uniform(0, away) for _ in range(actors)]
        due, now, busy, rows, queued = list(asks), 0.0, 0.0, 0, 0.0
        for _ in range(batches):
            began = now = max(now, min(asks))
            while True:
                waiting = [i for i in range(actors) if asks[i] <= now]
                others = [i for i in range(actors) if asks[i] > now]
                until = cost.wait_until(began, len(waiting), (due[i] for i in others))
                if until <= now:
                    break
                now = min(until, *(asks[i] for i in others))
            queued += sum(now - asks[i] for i in waiting)
            call = self.fixed + self.per_row * len(waiting)
            now, busy, rows = now + call, busy + call, rows + len(waiting)
            for i in waiting:
                due[i] = now + away
                asks[i] = due[i] + self.step * rng.uniform(-self.jitter, self.jitter)
        counts = {"batches": batches / now, "requests": rows / now, "queue_seconds": queued / now}
        phases = {"inference": busy / now, "blocked": 1 - busy / now}
        return Usage(phases, self.cores * busy / now, 0.0, rows / now, counts)

    def rate(self, actors):
        return self.hosts * self.simulate(actors // self.hosts).samples

    def point(self, actors):
        server = Usage.total([self.simulate(actors // self.hosts)] * self.hosts)
        rate, job = server.samples, pipelines.plan({"actors": actors}, inference="central")
        stepping = rate * self.step
        usage = pipelines.usage(cpu=1e-6 * rate, env_step=stepping, inference=actors - stepping)
        learner = pipelines.usage(update=1e-7 * rate, blocked=1)
        replay = pipelines.usage(replay=1e-8 * rate, blocked=1)
        hosts = self._hosts(actors, server.cpu + usage.cpu)
        found = pipelines.point(usage, learner, replay, actors, rate, hosts=hosts)
        changes = {"device": DeviceReport(self.device, 1)}
        if actors > 1:
            memory = {"inference server": SERVER_BYTES}
            changes |= {"other_roles": {"inference": server}, "memory_bytes": memory}
        job = replace(job, sizing=replace(job.sizing, inference_threads=max(1, round(self.cores))))
        return point_of(job, [replace(each, **changes) for each in found.repeats])

    def _hosts(self, actors, cpu):
        serving = HostLoad("here", 16, cpu / self.hosts, actors // self.hosts, True)
        serving = replace(serving, other_roles=["inference"] if actors > 1 else [])
        if self.hosts > 1:
            others = [replace(serving, address=str(n), learner=False) for n in range(self.hosts)]
            return [HostLoad("here", 0.01, 0, 0, True), *others]
        if self.trip:
            return [replace(serving, actors=0), HostLoad("there", 16, 0, actors, False)]
        return [serving]

    def swept(self, counts=(1, 2, 4, 8), **findings):
        return pipelines.swept([self.point(actors) for actors in counts], **findings)
