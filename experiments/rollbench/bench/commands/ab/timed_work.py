"""Defines the work that `ab` times: stepping envs under a policy, or the whole training loop."""

from contextlib import ExitStack
from typing import Protocol

from greenlet import greenlet

from rollbench.actors.collector import Collector
from rollbench.actors.policies.untrained import untrained_weights
from rollbench.config.job import Job
from rollbench.core.metrics.timers import Phase, Usage
from rollbench.core.process.watchdog import Watchdog
from rollbench.runtime.learning import LearnerLoop
from rollbench.runtime.progress import LearnerState
from rollbench.runtime.serial import in_this_process


class SideWork(Protocol):
    """Work that can be timed step by step, with the same steps in both versions."""

    collector: Collector

    def step(self) -> tuple[float, int]:
        """Run one step, and return the numbers of samples produced and of episodes ended."""

    def phases(self) -> dict[Phase, float]:
        """Return the total seconds spent in each phase so far."""


class ActingWork:
    """The work of the `env` scope, in which one step runs the policy and steps every env once.

    The actions come from the checkpoint's policy, or are random if there is no checkpoint.
    """

    def __init__(self, job: Job, watchdog: Watchdog, closing: ExitStack) -> None:
        envs = job.collector.envs
        with watchdog.building(envs):
            self.collector = collector = job.build_collector(0)
        closing.callback(watchdog.close, collector.close, envs)
        start = job.checkpoint
        collector.policy.load(start.weights if start else untrained_weights(job.collector.policy))
        self._watchdog = watchdog
        self._phases: dict[Phase, float] = {"env_step": 0.0, "reset": 0.0, "inference": 0.0}

    def step(self) -> tuple[float, int]:
        collector, phases = self.collector, self._phases
        with self._watchdog.stepping(lambda: collector.stepped):
            collector.timer.lap("blocked")
            began = collector.timer.clock()
            step = collector.timed_step()
            phases["inference"] += collector.timer.clock() - began - step.seconds
        phases["env_step"] += step.seconds - step.reset_seconds
        phases["reset"] += step.reset_seconds
        return step.samples, step.episodes

    def phases(self) -> dict[Phase, float]:
        return dict(self._phases)


class TrainingWork:
    """The work of the `pipeline` scope: the serial backend's training loop, run step by step.

    A step is either one step of the envs or one learner update. Only updates count as producing
    samples. The loop runs in a greenlet so that it can pause within a rollout, which may take
    seconds.
    """

    def __init__(self, job: Job, watchdog: Watchdog, closing: ExitStack) -> None:
        self._run, self._source = closing.enter_context(in_this_process(job, watchdog))
        self._source.between_steps = lambda: self._pause(0, 0)
        self.collector = self._source.collectors[0]
        self._timers = [self._run.timer, self.collector.timer]
        self._caller, self._loop = greenlet.getcurrent(), greenlet(self._train)
        closing.callback(self._loop.throw)

    def step(self) -> tuple[float, int]:
        counts: tuple[float, int] = self._loop.switch()
        return counts

    def phases(self) -> dict[Phase, float]:
        usages = [self._source.replay.snapshot().replay, *(Usage(t.phases()) for t in self._timers)]
        phases = Usage.total(usages).phases
        return {phase: seconds for phase, seconds in phases.items() if phase != "blocked"}

    def _train(self) -> None:
        loop, episodes = LearnerLoop(self._run), 0
        while True:
            draw, _, outcome = loop.update()
            self._source.settle(outcome, LearnerState())
            before, episodes = episodes, self._source.replay.snapshot().episodes.count
            self._pause(draw.stats.trained, episodes - before)

    def _pause(self, samples: float, episodes: int) -> None:
        self._caller.switch((samples, episodes))
        for timer in self._timers:
            timer.lap("blocked")
