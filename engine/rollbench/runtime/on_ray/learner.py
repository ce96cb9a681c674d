"""The workers that train: the learner of a run, and the single-process baseline."""

import importlib
from contextlib import suppress

from rollbench.config.job import Job
from rollbench.core.data.messages import Member
from rollbench.core.metrics.ledger import Ledger
from rollbench.core.metrics.timers import Laps, PhaseTimer
from rollbench.runtime.learning import Figures, LearnerSession, Task, learn
from rollbench.runtime.on_ray.batch_source import PrefetchingSource, RunClosed, ShardedSource
from rollbench.runtime.on_ray.beats import CoordinatorChannel
from rollbench.runtime.on_ray.process import RoleWorker, Variables
from rollbench.runtime.on_ray.protocol import FinalReport
from rollbench.runtime.serial import SerialRuntime


class _WithTorch(RoleWorker):
    def set_up(self, variables: Variables) -> None:
        super().set_up(variables)
        importlib.import_module("rollbench.learner.compute.build")


class BaselineActor(_WithTorch):
    def run(
        self, channel: CoordinatorChannel, job: Job, task: Task[Figures]
    ) -> tuple[Figures, dict[Member, Laps]]:
        serial = SerialRuntime()
        with channel.beating() as watchdog:
            return serial.run(job, task, lambda progress: None, watchdog), serial.laps


class LearnerActor(_WithTorch):
    def prepare(self, channel: CoordinatorChannel, job: Job, slot: int) -> None:
        with channel.watching() as watchdog, watchdog.loading():
            self._learner, self._job = job.build_learner(), job

    def run(self, channel: CoordinatorChannel, task: Task[Figures]) -> FinalReport:
        """Train until the task is done. The report's result is the task's figures.

        The result is None if the driver closed the run first, as it does at Ctrl-C.
        """
        figures, ledger = None, Ledger()
        learner, job = self._learner, self._job
        del self._learner, self._job
        with channel.watching() as watchdog, job.instrumented("learner"):
            timer = job.traced(PhaseTimer())
            source = (
                ShardedSource(channel, timer, job)
                if job.shards
                else PrefetchingSource(channel, timer)
            )
            source.begin(learner.weights())
            with suppress(RunClosed):
                figures, ledger = learn(LearnerSession(job, learner, source, timer, watchdog), task)
            source.disconnect()
        return FinalReport.of(watchdog, timer, figures, ledger)
