"""Tests that a sweep reports the long-run rate of uneven envs, using a fake pipeline and clock."""

from types import SimpleNamespace

import numpy as np
import pytest

from rollbench.core.data.messages import BatchStats, Draw, Episodes, Host, Snapshot
from rollbench.core.metrics.coverage import Coverage
from rollbench.core.metrics.device import DeviceReport
from rollbench.core.metrics.timers import PhaseTimer, Usage
from rollbench.core.options.learning import Demand
from rollbench.runtime.learning import LearnerSession
from rollbench.runtime.window import LONGEST, WindowTask
from tests.lives import life, survey_of

BATCH, SECONDS = 2048, 2


class OneActor:
    """A fake actor that steps its envs in turn, or `at_once`, for a learner that takes no time."""

    host, parallel = Host("here", 0.5), True

    def __init__(self, envs, habits, at_once=False, seed=1):
        lives = [life(80_000 // envs + 3000, seed * 100 + env, **habits) for env in range(envs)]
        times = np.array([steps + resets for steps, resets, _ in lives])
        self.clock = np.append(0, (times.max(axis=0) if at_once else times.sum(axis=0)).cumsum())
        self.envs, self.position = envs, 0

    def measure(self, coverage, batch=BATCH):
        job = SimpleNamespace(
            actors=1,
            collector=SimpleNamespace(envs=self.envs),
            round_size=BATCH,
            demand=Demand(batch, batch, 16, BATCH),
        )
        job.steps_per_env = lambda trained: trained / self.envs
        learner = SimpleNamespace(report=lambda: DeviceReport("cpu", 1))
        run = LearnerSession(
            job, learner, self, PhaseTimer(lambda: self.clock[self.position]), None
        )
        window = WindowTask(SECONDS, coverage).start(run)
        while True:
            self.position += BATCH // self.envs
            for backlog in range(BATCH - batch, -1, -batch):
                stats = BatchStats(*[batch] * 4, 0, 0, backlog)
                run.totals = run.totals.after(stats)
                if window.reached(Draw(None, stats, True), waited=backlog == BATCH - batch):
                    return window.figures()

    def snapshot(self):
        now = self.clock[self.position]
        actor = Usage({"env_step": now}, samples=self.position * self.envs)
        replay, hosts = Usage({"blocked": now}), {0: self.host}
        return lambda: Snapshot({0: actor}, {0: Usage()}, replay, Episodes(), hosts, frozenset())


def long_run_rate(reset=0.0, length=200, pause=0.0, every=0, **_):
    return 1 / (0.001 + reset / length + (pause / abs(every) if every else 0))


HABITS = {
    "costly resets": {"reset": 0.2},
    "slower through an episode": {"ramp": 0.9, "length": 300},
    "faster through an episode": {"ramp": -0.9, "length": 300},
    "lengths vary": {"reset": 0.1, "length": 100, "spread": 0.7},
    "lengths vary a little": {"reset": 0.2, "spread": 0.05},
    "slow start": {"slow": 130},
    "regular pauses": {"pause": 0.2, "every": 270},
    "random pauses": {"pause": 0.05, "every": -100},
    "all at once": {"reset": 0.05, "ramp": 0.5, "slow": 50, "pause": 0.1, "every": 130},
    "episodes too long to span": {"reset": 1.5, "length": 1500, "ramp": 0.5},
    "a start too slow to wait for": {"slow": 1500},
}


@pytest.mark.parametrize("envs", [1, 8, 64])
@pytest.mark.parametrize("habits", HABITS.values(), ids=HABITS)
def test_the_headline_is_the_long_run_rate(habits, envs):
    coverage = Coverage.of(survey_of(**habits))
    repeats = [OneActor(envs, habits, seed=seed).measure(coverage) for seed in (1, 2, 3)]
    rate = np.median([repeat.samples_per_second for repeat in repeats])
    assert rate == pytest.approx(long_run_rate(**habits), rel=0.05)


@pytest.mark.parametrize("length", [40, 70, 100, 130])
def test_where_a_rollout_feeds_several_updates_resets_are_placed_by_its_arrival(length):
    habits = {"reset": 0.6, "length": length}
    repeat = OneActor(64, habits).measure(Coverage.of(survey_of(**habits)), batch=BATCH // 4)
    assert repeat.samples_per_second == pytest.approx(long_run_rate(**habits), rel=0.05)


def test_a_slow_start_that_only_the_survey_had_does_not_lift_the_headline():
    repeat = OneActor(64, {}).measure(Coverage.of(survey_of(slow=1500)))
    assert repeat.samples_per_second == pytest.approx(long_run_rate(), rel=0.05)


def test_without_the_survey_a_window_misses_every_reset():
    repeat = OneActor(64, {"reset": 0.2}).measure(None)
    assert repeat.samples_per_second == pytest.approx(2 * long_run_rate(reset=0.2), rel=0.01)


def test_an_even_env_gets_the_shortest_window():
    assert OneActor(64, {}).measure(Coverage.of(survey_of())).updates == 3


@pytest.mark.parametrize(("length", "corrected"), [(200, False), (1500, True)])
def test_an_episode_is_spanned_or_else_assumed_without_waiting(length, corrected):
    habits = {"reset": length / 1000, "length": length}
    repeat = OneActor(64, habits).measure(Coverage.of(survey_of(**habits)))
    if corrected:
        assert (repeat.updates, repeat.correction) == (3, pytest.approx(2, rel=0.01))
        assert repeat.actors.share("reset") == pytest.approx(0.5, rel=0.01)
    else:
        assert repeat.trained / repeat.seconds == pytest.approx(500, rel=0.05)
        assert repeat.seconds <= LONGEST * SECONDS


def test_envs_that_step_at_once_all_wait_for_resets_that_one_env_hardly_feels():
    habits = {"reset": 0.008, "length": 500, "spread": 0.2}
    actor = OneActor(64, habits, at_once=True)
    truth = 64 * 2000 / (actor.clock[4000] - actor.clock[2000])
    repeat = actor.measure(Coverage.of(survey_of(**habits), in_lock_step=64))
    assert repeat.samples_per_second == pytest.approx(truth, rel=0.05)
