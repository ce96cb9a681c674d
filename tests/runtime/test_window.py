"""Tests when a window opens and closes, with a scripted pipeline and a fake clock."""

from types import SimpleNamespace

import pytest

from rollbench.config.settings import Settings
from rollbench.core.data.messages import BatchStats, Draw, Episodes, Host, Snapshot
from rollbench.core.metrics.device import DeviceReport
from rollbench.core.metrics.timers import PhaseTimer, Usage
from rollbench.core.options.learning import Demand
from rollbench.runtime.learning import LearnerSession
from rollbench.runtime.window import WindowTask

HOST = Host("here", 0.5)


class Pipeline:
    """A fake pipeline of 100 samples an update. Each actor makes `pace` samples a second."""

    host, parallel = HOST, True

    def __init__(self, seconds, pace=1e9, round_size=100, **task):
        self.now, self.pace = 0.0, pace
        job = SimpleNamespace(
            actors=1,
            steps_per_env=lambda trained: trained,
            round_size=round_size,
            demand=Demand(100, 400, 16, 400, passes=3, outstanding_limit=500),
        )
        learner = SimpleNamespace(report=lambda: DeviceReport("cpu", 1))
        self.run = LearnerSession(job, learner, self, PhaseTimer(lambda: self.now), watchdog=None)
        self.window = WindowTask(seconds, **task).start(self.run)

    def snapshot(self):
        actor = Usage({"env_step": self.now}, samples=self.now * self.pace)
        replay = Usage({"blocked": self.now})
        taken = Snapshot({0: actor}, {0: Usage()}, replay, Episodes(), {0: HOST}, frozenset())
        return lambda: taken

    def update(self, seconds, waited=False, backlog=0, seen=True, lag=2):
        self.now += seconds
        self.run.timer.lap("update")
        stats = BatchStats(100, 400, 100, 100, 200, lag, backlog)
        self.run.totals = self.run.totals.after(stats)
        return self.window.reached(Draw(None, stats, seen), waited)

    def updates_until_open(self, *args, **kwargs):
        while self.window.stage != "measuring":
            self.update(*args, **kwargs)
        return self.run.totals.updates

    def finish(self, *args, **kwargs):
        while not self.update(*args, **kwargs):
            pass
        return self.window.figures()


def test_start_up_is_outside_and_the_rates_are_the_windows_own():
    pipeline = Pipeline(seconds=2)
    pipeline.update(60, waited=True)
    assert pipeline.updates_until_open(9, waited=True) == 2
    repeat = pipeline.finish(0.25, waited=True)
    assert (repeat.seconds, repeat.updates, repeat.samples_per_second) == (2, 8, 400)
    assert repeat.gradient_samples_per_second == 3 * 1600
    assert (repeat.policy_lag, repeat.samples_per_insert) == (2, 4)


def test_it_lasts_three_updates_however_short_the_seconds():
    assert Pipeline(seconds=0.01).finish(5, waited=True).updates == 3


@pytest.mark.parametrize(("each", "seconds"), [(1 / 32, 1), (1 / 8, 1.25), (1 / 4, 2)])
def test_quick_seconds_are_enough_once_there_are_ten_updates(each, seconds):
    assert Pipeline(seconds=2, quick_seconds=1).finish(each, waited=True).seconds == seconds


def test_seconds_that_the_user_gives_are_never_cut_short():
    assert Settings.parse({"env": "x", "seconds": 2}).quick_seconds == 2
    assert Settings.parse({"env": "x"}).overridden({"actors": 1}).quick_seconds == 1


def test_it_opens_only_when_the_start_up_backlog_is_consumed():
    assert Pipeline(seconds=1).updates_until_open(0.1, backlog=400) == 7


def test_behind_a_slow_learner_it_opens_only_when_the_lag_has_stopped_growing():
    pipeline, stages = Pipeline(1), []
    for lag in (0, 1, 2, 3, 4, 4):
        pipeline.update(1, lag=lag)
        stages.append(pipeline.window.stage)
    assert stages == ["warming up"] * 5 + ["measuring"]


def test_it_opens_only_when_every_actor_has_delivered():
    pipeline = Pipeline(seconds=1)
    for _ in range(9):
        pipeline.update(1, waited=True, seen=False)
    assert pipeline.updates_until_open(1, waited=True) == 10


def test_a_backlog_cannot_lift_the_headline_above_the_actors():
    repeat = Pipeline(seconds=1, pace=250).finish(0.125)
    assert repeat.trained / repeat.seconds == 800
    assert repeat.samples_per_second == 250


def test_bursts_are_measured_whole():
    pipeline, updates = Pipeline(seconds=1, round_size=400), 0
    while not pipeline.update(0.01 if updates % 4 else 3.97, waited=not updates % 4):
        updates += 1
    assert pipeline.window.figures().samples_per_second == pytest.approx(100)


def test_rounds_that_arrive_over_a_moment_are_measured_whole():
    """Actors in step deliver ten batches within 0.1 s, every 10 s. The learner waits for each."""
    pipeline, updates = Pipeline(seconds=1, round_size=1000), 0
    while not pipeline.update(0.01 if updates % 10 else 9.91, waited=True):
        updates += 1
    assert pipeline.window.figures().samples_per_second == pytest.approx(100)


def test_a_learner_that_never_waits_is_measured_over_whole_rollouts():
    assert Pipeline(seconds=1, round_size=400).finish(0.11).updates == 12
