"""Runs jobs on Ray, from the driver's process. No sample passes through the driver."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace

from rollbench.config.job import Job, with_own_networks
from rollbench.core.data.messages import Member
from rollbench.core.errors import RunFailed
from rollbench.core.metrics.ledger import Ledger
from rollbench.core.metrics.survey import Link
from rollbench.core.metrics.timers import Laps
from rollbench.runtime.interface import ProgressCallback, account
from rollbench.runtime.learning import Figures, Task
from rollbench.runtime.on_ray.link import measure_link
from rollbench.runtime.on_ray.monitor import Monitor
from rollbench.runtime.on_ray.placement import Placement
from rollbench.runtime.on_ray.pools import Pools
from rollbench.runtime.on_ray.protocol import FinalReport
from rollbench.runtime.on_ray.supervision import Supervisor, prepare_role
from rollbench.runtime.progress import Progress
from rollbench.runtime.roles import (
    ACTORS,
    INFERENCE,
    LEARNER,
    REPLAY,
    ROLES,
    SHARDS,
    Role,
    in_role_order,
)
from rollbench.runtime.stalls import RoleLost, refuse_stalls
from rollbench.runtime.trials import Trial, TrialResult

_LINK_TIMEOUT = 60.0

# The baseline is a whole serial run in one worker, so it is never part of a run with other roles.
_BASELINE = Role(
    "baseline", "baseline", "rollbench.runtime.on_ray.learner:BaselineActor", uses_gpu=True
)


class RayRuntime:
    """Runs one job after another on the same worker processes, with new envs for each."""

    def __init__(self, placement: Placement) -> None:
        self.laps: dict[Member, Laps] = {}
        self.pools = Pools(placement)
        self._waiter = placement.waiter

    def start(
        self, actors: int, baseline: bool = False, inference: bool = False, shards: int = 1
    ) -> None:
        """Start the workers that every sweep needs, so that no run has to wait for them."""
        optional = {_BASELINE: int(baseline), INFERENCE: int(inference)}
        optional[SHARDS] = shards if shards > 1 else 0
        self.pools.fill({**optional, LEARNER: 1, REPLAY: 1, ACTORS: actors})

    def run(self, job: Job, task: Task[Figures], watch: ProgressCallback) -> Figures:
        if job.sizing.backend == "serial":
            return self._run_serial(job, task, watch)
        if job.attached and INFERENCE.count(job):
            job = self._with_servers_beside_actors(job)
        monitor = self._monitor({role: role.count(job) for role in ROLES}, job.step_timeout)
        # The replay shares the coordinator's process, which the monitor calls and watches itself.
        supervised = [role for role in ROLES if role is not REPLAY]
        supervisor = Supervisor(job, supervised, self.pools, monitor)
        try:
            with self.pools.ending_on_failure(*ROLES):
                # Everything is built and warm before the first step, so no backlog piles up.
                supervisor.prepare()
                monitor.coordinator("prepare", job.for_replay(), building=True)
                supervisor.wait_until_prepared()
                monitor.coordinator("begin", job.step_timeout)
                ray_stalled_before = self._waiter.ray_stalled
                try:
                    supervisor.run({LEARNER: (task,)}, watch)
                except KeyboardInterrupt:
                    if job.trace:
                        with suppress(RunFailed):  # the signal may have reached Ray too
                            supervisor.stop()
                            self._finish(supervisor, monitor)
                    raise
                reports = self._finish(supervisor, monitor)
        except RoleLost as error:
            raise RoleLost(str(error), supervisor.faults) from None
        memory: dict[str, int] = {}
        for member, report in reports.items():
            memory[member.noun] = max(memory.get(member.noun, 0), report.memory)
        stalled = supervisor.stalls | {member: each.stalled for member, each in reports.items()}
        stalls = {member.title: seconds for member, seconds in stalled.items()}
        if ray_stalled := self._waiter.ray_stalled - ray_stalled_before:
            stalls["Ray"] = ray_stalled
        ledger = sum((report.ledger for report in reports.values()), Ledger())
        figures: Figures = reports[LEARNER.member()].result
        env_memory = max((each.env_memory or 0) for each in reports.values()) or None
        return account(figures, ledger, memory, stalls, supervisor.faults, env_memory)

    def trial(self, job: Job, make: Callable[[], Trial[TrialResult]]) -> list[TrialResult]:
        job, monitor = with_own_networks(job), self._monitor({ACTORS: job.actors}, job.step_timeout)
        with self.pools.ending_on_failure(ACTORS):
            monitor.settle(prepared := prepare_role(monitor, job, ACTORS, self.pools))
            trial, began = make(), self._waiter.now
            calls = [monitor.call(each.member, each.worker, "trial", trial) for each in prepared]
            results, stalls = zip(*monitor.results(calls), strict=True)
        titles = (call.member.title for call in calls)
        refuse_stalls(dict(zip(titles, stalls, strict=True)), self._waiter.now - began)
        return list(results)

    def link(self, actors: int) -> Link | None:
        monitor = self._monitor({ACTORS: actors}, _LINK_TIMEOUT)
        with self.pools.ending_on_failure(ACTORS):
            return measure_link(monitor, self.pools[ACTORS][:actors], self.pools[REPLAY][0])

    def _with_servers_beside_actors(self, job: Job) -> Job:
        """Start an inference server on each of the actors' nodes that can have one.

        Returns the job, with the server that each node's actors use.
        """
        self._monitor({ACTORS: job.actors}, job.step_timeout)
        actors = [worker.node for worker in self.pools[ACTORS][: job.actors]]
        servers = self.pools.placement.share_servers(actors, self.pools[LEARNER][0].node)
        self.pools.pin(INFERENCE, list(servers))
        return replace(job, served_nodes=tuple(servers.values()))

    def _run_serial(self, job: Job, task: Task[Figures], watch: ProgressCallback) -> Figures:
        """Run a serial job in the baseline's worker process, which reports no figures meanwhile."""
        monitor = self._monitor({_BASELINE: 1}, job.step_timeout)
        with self.pools.ending_on_failure(_BASELINE):
            call = monitor.call(_BASELINE.member(), self.pools[_BASELINE][0], "run", job, task)
            while not monitor.poll([call])[0]:
                watch(Progress.unknown())  # The caller may end the run by raising.
            done: tuple[Figures, dict[Member, Laps]] = call.result()
        self.laps = done[1] or self.laps
        return done[0]

    def _finish(self, supervisor: Supervisor, monitor: Monitor) -> dict[Member, FinalReport]:
        """Return every process's final report, the replay's included, and keep their laps."""
        sizes = {
            member.number: report.result
            for member, report in supervisor.reports.items()
            if member.role == ACTORS.name
        }
        reports = supervisor.reports | {REPLAY.member(): monitor.coordinator("finish", sizes)}
        laps = in_role_order({member: report.laps for member, report in reports.items()})
        self.laps = laps or self.laps
        return reports

    def _monitor(self, counts: Mapping[Role, int], step_timeout: float) -> Monitor:
        """Make sure that these workers and the coordinator are up, and return a new monitor."""
        self.pools.drop_unresponsive(step_timeout)
        self.pools.fill({LEARNER: 1, REPLAY: 1, **counts})
        return Monitor(self._waiter, self.pools[REPLAY][0], step_timeout)
