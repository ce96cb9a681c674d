"""Tests when a training run evaluates and when it stops, with scripted returns."""

import numpy as np
import pytest

from rollbench.core.data.evaluation import Episode, Play, Score
from rollbench.core.metrics.diagnostics import MOST_READINGS, DiagnosticsReading, Readings
from rollbench.core.process.watchdog import Watchdog
from rollbench.runtime import budget
from rollbench.runtime.budget import CheckPacer, TrainingTask
from rollbench.runtime.evaluation import EvaluationRules
from rollbench.runtime.learning import learn
from rollbench.runtime.serial import in_this_process
from tests.envs import named
from tests.jobs import job

BATCH = 32


class Pipeline:
    """A pipeline whose evaluations return scripted scores, one list each for greedy and sampled."""

    def __init__(self, greedy, sampled=(), spread=0.0):
        self.played, self.checkpoints = [], []
        self._returns, self._spread = {"greedy": iter(greedy), "sampled": iter(sampled)}, spread

    def train(self, task, **options):
        # Each training episode of this env has a return of 2.
        planned = job(named("Clock"), batch_size=BATCH, **options)
        with in_this_process(planned, Watchdog(60)) as (run, source):
            source.evaluate = self._evaluate
            source.show = lambda state: self.checkpoints.append(state.checkpoint)
            return learn(run, task)[0]

    def orders(self):
        return [(order.policy.acting, order.episodes) for order in self.played]

    def _evaluate(self, order):
        if not isinstance(order, Play):
            return [Score(finished=True)]
        self.played.append(order)
        mean = next(self._returns[order.policy.acting])
        values = [mean + self._spread * (-1) ** index for index in range(order.episodes)]
        return [Score([[Episode(value, value, 1) for value in values]], finished=True)]


def test_a_lucky_check_does_not_stop_training_and_the_saved_policy_is_the_one_confirmed():
    pipeline = Pipeline(greedy=[3, 9, 3, 9, 9], sampled=[0, 0])
    run = pipeline.train(TrainingTask(10**6, 5, BATCH, checkpoint_seconds=1e-9))
    curve = [(each.samples, each.mean_return, each.episodes) for each in run.curve]
    assert curve == [(32, 3, 10), (64, 3, 100), (96, 9, 100)]
    saved = pipeline.checkpoints[-1]
    np.testing.assert_array_equal(saved.weights.flat, pipeline.played[-1].policy.weights.flat)
    assert run.samples == saved.counters.samples == BATCH * saved.learner["updates"] == 96
    assert run.reached_target and run.surplus_samples == 0


def test_a_check_tries_sampling_only_when_training_episodes_score_more():
    pipeline = Pipeline(greedy=[3, 1, 1], sampled=[6, 6, 6])
    run = pipeline.train(TrainingTask(10**6, 5, BATCH))
    assert pipeline.orders() == [
        ("greedy", 10),
        *[("greedy", 10), ("sampled", 10)],
        *[("greedy", 100), ("sampled", 10), ("sampled", 100)],
    ]
    assert (run.evaluation.acting, run.evaluation.mean_return) == ("sampled", 6)


@pytest.mark.parametrize(
    ("sampled", "target", "acting"),
    [(5.1, None, "greedy"), (5.5, None, "sampled"), (5.1, 5.05, "sampled")],
)
def test_sampling_must_be_clearly_better_or_alone_meet_the_target(sampled, target, acting):
    pipeline = Pipeline(greedy=[5], sampled=[sampled] * 2, spread=1.0)
    evaluation = pipeline.train(TrainingTask(BATCH, target, 10**6)).evaluation
    assert evaluation.acting == acting
    assert (evaluation.greedy_return, evaluation.sampled_return) == pytest.approx((5, sampled))


def test_dqn_is_scored_greedily_alone():
    pipeline = Pipeline(greedy=[0])
    pipeline.train(TrainingTask(1, None, 10**6, EvaluationRules(20)), algo="dqn", prefill=32)
    assert pipeline.orders() == [("greedy", 20)]


def test_costly_checks_take_a_shrinking_share_of_a_long_run():
    def share(length):
        pacer, spent = CheckPacer(free=5), 0
        for trained in range(1, length):
            if pacer.allows(trained):
                spent += 2
                pacer.checked(spent, trained)
        return spent / length

    assert share(4) == 6 / 4  # The first checks are never postponed.
    assert share(1000) < 0.1 and share(100_000) < 0.01


def test_a_long_curve_is_thinned_evenly(monkeypatch):
    monkeypatch.setattr(budget, "MOST_EVALUATIONS", 10)
    curve = ()
    for samples in range(1, 1001):
        curve = budget._thinned((*curve, DiagnosticsReading(samples)))
    places = [each.samples for each in curve]
    assert (len(places), places[0], places[-1]) == (10, 1, 1000)
    assert max(np.diff(places)) < 250


def test_readings_stay_few_and_keep_their_means():
    readings, rng = Readings((), 1), np.random.default_rng(0)
    losses, episodes = rng.random(5000), rng.integers(0, 3, 5000)
    for number, (loss, ended) in enumerate(zip(losses, episodes, strict=True), start=1):
        values = {"loss": loss} | ({"episode_return": number} if ended else {})
        readings.add(DiagnosticsReading(number, number / 100, 1, ended, values))
    whole = sum(readings.all, DiagnosticsReading())
    assert MOST_READINGS / 2 <= len(readings.all) <= MOST_READINGS
    assert (whole.samples, whole.updates) == (5000, 5000)
    returns = np.average(np.arange(1, 5001), weights=episodes)
    assert whole.values == pytest.approx({"loss": losses.mean(), "episode_return": returns})
    assert readings.recent.updates == pytest.approx(100, abs=1)
