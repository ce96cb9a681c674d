"""Logs a run's progress to the `rollbench` logger: events at INFO, the current status at DEBUG."""

import logging
import time

from rollbench.bench.harness.durations import Pace, rounded
from rollbench.config.job import Job
from rollbench.core.metrics.measurements import Evaluation, Fault, Repeat
from rollbench.runtime.budget import TrainingTask
from rollbench.runtime.progress import Progress
from rollbench.runtime.window import WindowTask

log = logging.getLogger("rollbench")

_QUIET_SECONDS = 10.0  # the longest that training runs without logging a line
_PATIENCE = 5.0  # the seconds that the first estimate of a sweep waits for the learner's pace
_REVISED_FROM = 1.5  # An estimate that turns out to be off by this factor is given again.
_LONG_SWEEP = 180.0  # From this many seconds, the estimate mentions --budget.


class SweepNarrator:
    """Logs the progress of a sweep, and how long the repeats in `schedule` should take."""

    def __init__(self, schedule: list[tuple[Job, WindowTask]], cores: float) -> None:
        self._remaining, self._cores = list(schedule), cores
        self._began = self._repeat_began = time.monotonic()
        self._announced: float | None = None  # the seconds of the whole schedule
        self._name = ""

    def begin(self, name: str) -> None:
        self._name, self._repeat_began = name, time.monotonic()
        log.debug("%s", name)

    def __call__(self, progress: Progress) -> None:
        collected = f", {progress.ledger.collected:,} samples" * progress.is_known
        log.debug("%s: %s%s", self._name, progress.learner.stage, collected)
        spent = time.monotonic() - self._repeat_began
        is_due = progress.learner.totals.updates > 0 or spent > _PATIENCE
        if self._announced or not (self._remaining and is_due):
            return
        if pace := Pace.of_progress(progress, *self._remaining[0], self._cores):
            self._estimate(pace, self._repeat_began)

    def end(self, repeat: Repeat | None) -> None:
        """Note that the next repeat of the schedule is over. It is None if it gave no pace."""
        del self._remaining[:1]
        if repeat and self._remaining:
            self._estimate(Pace.of_repeat(repeat), time.monotonic())

    def _estimate(self, pace: Pace, since: float) -> None:
        end = since + sum(pace.repeat_seconds(*repeat) for repeat in self._remaining)
        whole, left = end - self._began, max(1.0, end - time.monotonic())
        if self._announced and 1 / _REVISED_FROM < whole / self._announced < _REVISED_FROM:
            return
        hint = " With --budget SECONDS, it fits itself into less." * (left > _LONG_SWEEP)
        log.info("The sweep should take about %s more.%s", rounded(left), hint)
        self._announced = whole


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
        if not progress.is_known:
            return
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
