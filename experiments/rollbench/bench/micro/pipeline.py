"""Times the whole actor-learner pipeline as a micro-benchmark, in the same way as a sweep."""

from dataclasses import replace
from functools import partial

from rollbench.bench.micro.work import TimedWork
from rollbench.config.job import Job
from rollbench.core.metrics.measurements import Repeat
from rollbench.results.micro import CaseRepeat
from rollbench.runtime.interface import Runtime
from rollbench.runtime.stalls import undisturbed
from rollbench.runtime.window import WindowTask


class PipelineWork(TimedWork):
    """Times real training. One update counts as a call, and each window has a new learner."""

    def __init__(self, runtime: Runtime, job: Job) -> None:
        super().__init__()
        self.repeats: list[Repeat] = []
        self._runtime = runtime
        self._job = job

    def window(self, seconds: float) -> CaseRepeat:
        job = replace(self._job, repeat=len(self.repeats))
        run = partial(self._runtime.run, job, WindowTask(seconds), lambda progress: None)
        repeat = undisturbed(run, job.max_restarts, self.note_retry)
        self.repeats.append(repeat)
        self.warnings += [f"An actor was replaced: {fault.summary}" for fault in repeat.faults]
        self.facts.device = repeat.device.device
        return CaseRepeat(
            seconds=repeat.seconds,
            calls=repeat.updates,
            items=repeat.trained,
            per_second=repeat.samples_per_second,
            parts={str(phase): spent for phase, spent in repeat.learner.phases.items()},
        )
