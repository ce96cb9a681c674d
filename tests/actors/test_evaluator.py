import numpy as np
import pytest

from rollbench.actors.evaluator import Evaluator
from rollbench.core.watchdog import Watchdog
from rollbench.core.weights import Weights
from tests.envs import counted_steps, named
from tests.jobs import job


def evaluator_of(job):
    settings = job.collector
    weights = Weights(0, np.zeros(settings.policy.size, np.float32))
    seeds = job.evaluation_seeds()
    return Evaluator(settings.environment, settings.policy, seeds, Watchdog(60)), weights


@pytest.mark.parametrize("kwargs", [{}, {"mode": "NextStep"}])
def test_it_plays_the_number_of_episodes_asked_for_and_counts_its_steps(kwargs, tmp_path):
    kwargs = {"length": 7, "count_in": str(tmp_path), **kwargs}
    env = named("clocks" if "mode" in kwargs else "Clock")
    evaluator, weights = evaluator_of(job(env, env_kwargs=kwargs))
    assert evaluator.returns(weights, 25).tolist() == [7] * 25
    assert evaluator.steps == counted_steps(tmp_path)


def test_every_evaluation_meets_fresh_episodes():
    evaluator, weights = evaluator_of(job("Pendulum-v1", algo="sac"))
    returns = [*evaluator.returns(weights, 12), *evaluator.returns(weights, 12)]
    assert len(set(returns)) == 24
