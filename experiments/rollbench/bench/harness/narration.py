"""Logs a run's progress to the `rollbench` logger: events at INFO, the current status at DEBUG."""

import logging
import time

from rollbench.config.job import Job
from rollbench.core.metrics.measurements import Evaluation, Fault
from rollbench.runtime.budget import TrainingTask
from rollbench.runtime.progress import Progress
from rollbench.runtime.window import LEAST_UPDATES, LONGEST, WARM_UP_UPDATES, WindowTask

log = logging.getLogger("rollbench")

_QUIET_SECONDS = 10.0  # the longest that training runs without logging a line
_SLOW_START_SECONDS = 0.25
_SLOW_REPEAT = 3  # the duration is announced if a repeat takes over this many times --seconds


class SweepNarrator:
    """Logs the progress of a sweep. If the first steps are slow, it logs an estimated duration."""

    def __init__(self, schedule: list[tuple[Job, WindowTask]]) -> None:
        self._schedule = schedule
        self._estimated = False
        self._name = ""

    def begin(self, name: str) -> None:
        self._name = name
        log.debug("%s", name)

    def __call__(self, progress: Progress) -> None:
        collected = f"{progress.ledger.collected:,}"
        log.debug("%s: %s, %s samples", self._name, progress.learner.stage, collected)
        if progress.actor_pace and not self._estimated:
            self._estimated = True
            pace = _steady_pace(progress.actor_pace, self._schedule[0][1])
            each = [_duration(*repeat, pace) for repeat in self._schedule]
            if max(each) > _SLOW_REPEAT * self._schedule[0][1].seconds + 5:
                log.info(
                    "An actor makes about %.3g samples/s, so a repeat takes up to %s and the "
                    "sweep about %s. A smaller --batch-size or fewer --repeats would shorten it.",
                    pace,
                    _rounded(max(each)),
                    _rounded(sum(each)),
                )


def _steady_pace(first_pace: float, task: WindowTask) -> float:
    """Return an actor's expected samples per second once its env has warmed up.

    If the survey found that the env starts slowly, the first steps understate that rate, and the
    survey's rate is used.
    """
    coverage = task.coverage
    if coverage and coverage.surplus[coverage.settled] > _SLOW_START_SECONDS:
        return max(first_pace, 1 / coverage.sample_seconds)
    return first_pace


def _duration(job: Job, task: WindowTask, pace: float) -> float:
    """Estimate a repeat's seconds, if each actor collects `pace` samples per second."""
    rate, per_update = job.actors * pace, job.demand.samples_per_update
    warm_up = job.demand.prefill + max(WARM_UP_UPDATES * per_update, job.round_size)
    window = max(task.seconds, max(LEAST_UPDATES * per_update, job.round_size) / rate)
    if (coverage := task.coverage) and coverage.cycle:
        samples = max(coverage.cycle * job.collector.envs * job.actors, coverage.least_samples)
        window = max(window, min(samples / rate, LONGEST * task.seconds))
    return warm_up / rate + window


class TrainingNarrator:
    """Logs each evaluation of a training run, and a status line if none came for 10 seconds."""

    def __init__(self, name: str, task: TrainingTask, evaluation_level: int = logging.INFO) -> None:
        earlier = task.earlier
        self._name = name
        self._level = evaluation_level
        # In self-play the mean training return says nothing about skill, so it is not logged.
        self._self_play = task.rules.opponent is not None
        self._resumed_at = earlier.samples
        self._last_logged = earlier.curve[-1].samples if earlier.curve else 0
        self._logged_at = time.monotonic()

    def __call__(self, progress: Progress) -> None:
        for each in [each for each in progress.learner.curve if each.samples > self._last_logged]:
            self._last_logged, self._logged_at = each.samples, time.monotonic()
            log.log(
                self._level,
                "%s samples, %.1f s: mean return %.*f over %d episodes%s",
                f"{each.samples:,}",
                each.seconds,
                each.decimals,
                each.mean_return,
                each.episodes,
                _details(each),
            )
        text = f"{self._name}: {self._resumed_at + progress.ledger.used:,} samples"
        if progress.episode_return is not None and not self._self_play:
            text += f", training return {progress.episode_return:.4g}"
        advice = ""
        if now := progress.learner.evaluating:
            doing = "Evaluating with sampled actions" if now.acting == "sampled" else "Evaluating"
            text += f". {doing}: {now.finished} of {now.episodes} episodes, {now.steps:,} steps"
            cut = f". An episode is cut off at {now.longest:,} (--eval-episode-steps)."
            advice = cut * (not now.finished)
        log.debug("%s", text)
        if time.monotonic() - self._logged_at > _QUIET_SECONDS:
            self._logged_at = time.monotonic()
            log.log(logging.INFO if now else self._level, "%s%s", text, advice)


def _details(evaluation: Evaluation) -> str:
    text = ", with sampled actions" if evaluation.acting == "sampled" else ""
    if evaluation.opponent:
        text += f": {evaluation.wins} won, {evaluation.draws} drawn, {evaluation.losses} lost"
    return f"{text}, {evaluation.cut} of them cut off" if evaluation.cut else text


class FaultNarrator:
    """Logs the traceback of an actor's failure, once for each distinct kind of failure."""

    def __init__(self) -> None:
        self._kinds_logged: set[str] = set()

    def __call__(self, faults: list[Fault]) -> None:
        for fault in faults:
            if fault.kind not in self._kinds_logged:
                self._kinds_logged.add(fault.kind)
                for line in fault.cause.splitlines():
                    log.warning("%s", line)


def _rounded(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
