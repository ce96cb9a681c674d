"""The worker of the shards role, which holds a part of the replay's samples."""

from concurrent import futures
from contextlib import closing
from dataclasses import replace
from typing import Any

from rollbench.config.job import Job
from rollbench.core.data.messages import UsageReport
from rollbench.core.metrics.timers import PhaseTimer, Usage
from rollbench.replay.shards.interface import ShardStore
from rollbench.runtime.calls.requests import Request
from rollbench.runtime.calls.shared_memory import SharedMemory
from rollbench.runtime.on_ray.beats import CoordinatorChannel
from rollbench.runtime.on_ray.process import this_host
from rollbench.runtime.on_ray.protocol import FinalReport
from rollbench.runtime.on_ray.serving import ServingWorker

_REPORT_SECONDS = 0.2


class ShardActor(ServingWorker):
    _store: ShardStore | None = None

    @classmethod
    def ray_options(cls, processes: int) -> dict[str, Any]:
        # One thread stays in `run`. A shard answers each call at once, so few others are needed.
        return {**super().ray_options(processes), "max_concurrency": 4}

    def prepare(self, channel: CoordinatorChannel, job: Job, slot: int) -> None:
        self.title, self._memory = channel.member.title, SharedMemory()
        with channel.watching() as watchdog, watchdog.loading():
            self._store = job.build_shard(self._memory.empty)
        self._timer, self._samples = job.traced(PhaseTimer()), 0

    def run(self, channel: CoordinatorChannel) -> FinalReport:
        """Serve the actors and the learner until the run ends."""
        with channel.watching() as watchdog:
            self._timer.restart()
            dismissed = channel.join(self.start_serving(self._memory))
            with closing(channel.connect(self._memory)) as coordinator:
                while not futures.wait([dismissed], _REPORT_SECONDS).done:
                    report = UsageReport(this_host(), self._usage())
                    coordinator.call("report_usage", channel.member, report).reply()
            self.stop_serving()
        with self.lock:
            self._store = None
            del self._memory
            return FinalReport.of(watchdog, self._timer)

    def handle(self, request: Request, method: str, arguments: tuple[Any, ...]) -> None:
        if self._store is None:  # The caller learns from the coordinator that the run has ended.
            request.answer(None)
            return
        self._timer.lap("blocked")
        self._samples += len(arguments[0]) if method == "deposit" else 0
        request.answer(getattr(self._store, method)(*arguments))
        self._timer.lap("replay")

    def _usage(self) -> Usage:
        with self.lock:
            self._timer.lap("blocked")
            # The wait for a core is counted for one thread, and calls may come on any thread.
            return replace(self._timer.usage(self._samples), starved=0.0)
