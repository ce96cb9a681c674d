"""Evaluation beside learning, with a serial pipeline that claims to be parallel."""

import threading

import numpy as np
import pytest

from rollbench.actors.evaluator import Score
from rollbench.core.diagnostics import MOST_READINGS, Reading, Readings
from rollbench.core.watchdog import Watchdog
from rollbench.runtime import budget, evaluation
from rollbench.runtime.budget import Train
from rollbench.runtime.learning import learn
from rollbench.runtime.serial import in_this_process
from tests.jobs import job

BATCH = 32


class Pipeline:
    """Each evaluation takes as long as `updates` updates, and scores the next of `returns`."""

    def __init__(self, monkeypatch, returns, updates=0, crowded=False):
        self.played, self.checkpoints, self.shares = [], [], []
        self._returns, self._updates, self._crowded = iter(returns), updates, crowded
        self._moved, self._over = threading.Condition(), False
        monkeypatch.setattr(evaluation.Evaluators, "_evaluator", lambda _, index: self)

    def play(self, weights, episodes):
        self.played.append(weights)
        self.shares.append(episodes)
        until = self._run.totals.updates + self._updates
        yield Score(crowded=self._crowded)
        with self._moved:
            self._moved.wait_for(lambda: self._run.totals.updates >= until or self._over)
        yield Score([next(self._returns)] * episodes, steps=episodes)

    def train(self, task, actors=1):
        planned = job("CartPole-v1", actors, batch_size=BATCH, max_policy_lag=8)
        with in_this_process(planned, Watchdog(60)) as (self._run, source):
            source.parallel, source.show = True, self._shown
            source.between_steps = self._notify
            return learn(self._run, task)[0]

    def _shown(self, state):
        self.checkpoints += [state.checkpoint] * bool(state.checkpoint)
        self._over = not state.checkpoint  # learning is waiting
        self._notify()

    def _notify(self):
        with self._moved:
            self._moved.notify_all()


def test_learning_goes_on_and_the_policy_that_is_saved_is_the_one_confirmed(monkeypatch):
    pipeline = Pipeline(monkeypatch, [1, 9, 1, 9, 9], updates=3)
    run = pipeline.train(Train(10**6, 5, BATCH, 100, checkpoint_seconds=1e-9))
    saved = pipeline.checkpoints[-1]
    assert [(each.mean_return, each.episodes) for each in run.curve] == [
        (1, 10),
        (1, 100),
        (9, 100),
    ]
    np.testing.assert_array_equal(saved.weights.flat, pipeline.played[-1].flat)
    assert run.samples == run.evaluation.samples == saved.counters.samples
    assert run.samples == BATCH * saved.weights.version == BATCH * saved.learner["updates"]
    assert run.surplus_samples >= 6 * BATCH
    assert run.samples + run.surplus_samples == pipeline._run.totals.used
    assert saved.counters.diagnostics[-1].samples == run.samples


def test_learning_gives_way_to_a_confirmation_that_is_short_of_cores(monkeypatch):
    pipeline = Pipeline(monkeypatch, [9, 9], updates=20, crowded=True)
    run = pipeline.train(Train(10**6, 5, BATCH, 100))
    assert 20 * BATCH <= run.surplus_samples < 40 * BATCH


def test_a_long_evaluation_is_shared(monkeypatch):
    monkeypatch.setattr(evaluation, "_WORTH_A_PROCESS", 1e-12)
    pipeline = Pipeline(monkeypatch, [9] * 4)
    run = pipeline.train(Train(10**6, 5, BATCH, 100, eval_actors=8), actors=3)
    assert sorted(pipeline.shares) == [10, 33, 33, 34]
    assert (run.evaluation.episodes, run.evaluation_steps) == (100, 110)


def test_a_long_curve_is_thinned_evenly(monkeypatch):
    monkeypatch.setattr(budget, "MOST_EVALUATIONS", 10)
    curve = ()
    for samples in range(1, 1001):
        curve = budget._thinned((*curve, Reading(samples)))
    places = [each.samples for each in curve]
    assert (len(places), places[0], places[-1]) == (10, 1, 1000)
    assert max(np.diff(places)) < 250


def test_readings_stay_few_and_keep_their_means():
    readings, rng = Readings((), 1), np.random.default_rng(0)
    losses, episodes = rng.random(5000), rng.integers(0, 3, 5000)
    for number, (loss, ended) in enumerate(zip(losses, episodes, strict=True), start=1):
        values = {"loss": loss} | ({"episode_return": number} if ended else {})
        readings.add(Reading(number, number / 100, 1, ended, values))
    whole = sum(readings.all, Reading())
    assert MOST_READINGS / 2 <= len(readings.all) <= MOST_READINGS
    assert (whole.samples, whole.updates) == (5000, 5000)
    returns = np.average(np.arange(1, 5001), weights=episodes)
    assert whole.values == pytest.approx({"loss": losses.mean(), "episode_return": returns})
    assert readings.recent.updates == pytest.approx(100, abs=1)
