import numpy as np
import pytest

from rollbench.actors.evaluator import Evaluator
from rollbench.core.watchdog import Watchdog
from rollbench.core.weights import Weights
from tests.envs import counted_steps, named
from tests.jobs import job


def player(job):
    weights = Weights(0, np.zeros(job.collector.policy.size, np.float32))
    evaluator = Evaluator(job.collector, job.evaluation_seeds(), 0, 1000, Watchdog(60))
    return lambda episodes: list(evaluator.play(weights, episodes))[-1]


@pytest.mark.parametrize("kwargs", [{}, {"mode": "NextStep"}])
def test_it_plays_the_number_of_episodes_asked_for_and_counts_its_steps(kwargs, tmp_path):
    kwargs = {"length": 7, "count_in": str(tmp_path), **kwargs}
    score = player(job(named("clocks" if "mode" in kwargs else "Clock"), env_kwargs=kwargs))(25)
    assert (score.returns, score.cut) == ([7] * 25, 0)
    assert score.steps == counted_steps(tmp_path)


def test_every_evaluation_meets_fresh_episodes():
    play = player(job("Pendulum-v1", algo="sac"))
    assert len({*play(12).returns, *play(12).returns}) == 24
