"""Building a job from the settings: its rollout length, threads and refusals."""

import re

import pytest

from rollbench.config.planning import learner_threads
from rollbench.config.settings import Settings
from rollbench.core.errors import BadInput
from tests.envs import named
from tests.jobs import job


def test_only_the_rollout_length_changes_with_the_actor_count():
    jobs = [job("CartPole-v1", actors, envs=8) for actors in (1, 3, 64)]
    assert [each.collector.rollout_length for each in jobs] == [256, 86, 16]
    assert len({(each.options, each.compute) for each in jobs}) == 1


@pytest.mark.parametrize(
    "options",
    [
        {"actors": 100, "envs": 8},
        {"actors": 3, "envs": 8, "max_policy_lag": 0},
        {"actors": 40, "envs": 8, "max_uses": 3},
        {"actors": 2, "envs": 8, "rollout_length": 1000},
    ],
)
def test_a_round_beyond_the_lag_bound_is_refused_with_a_batch_size_that_works(options):
    with pytest.raises(BadInput, match="samples in one round") as refusal:
        job("CartPole-v1", **options)
    batch = int(re.search(r"--batch-size (\d+) would work", str(refusal.value))[1])
    assert job("CartPole-v1", batch_size=batch, **options).options.batch_size == batch


def test_a_table_beyond_memory_is_refused_with_a_capacity_that_fits():
    options = {"algo": "sac", "memory": 8 * 2**30}
    with pytest.raises(BadInput, match="1,000,000 transitions") as refusal:
        job(named("Frames"), replay_capacity=10**6, **options)
    capacity = int(re.search(r"--replay-capacity (\d+) would fit", str(refusal.value))[1])
    assert job(named("Frames"), replay_capacity=capacity, **options).demand.capacity == capacity
    assert 0.74 < capacity * 84 * 84 * 4 / options["memory"] < 0.75  # each image once


@pytest.mark.parametrize(
    ("env", "message"), [("CartPole-v1", "Box actions"), (named("unbounded"), "bounded actions")]
)
def test_sac_refuses_actions_that_it_cannot_squash(env, message):
    with pytest.raises(BadInput, match=f"SAC needs {message}.*--algo ppo"):
        job(env, algo="sac")


@pytest.mark.parametrize(
    ("options", "cores", "threads"),
    [
        ({"actors": "1,2,4"}, 2, 1),
        ({"actors": "1,2,4"}, 6, 2),
        ({"algo": "sac"}, 2, 2),
        ({"algo": "sac"}, 1, 1),
        ({"learner_threads": 7}, 2, 7),
    ],
)
def test_the_learner_gets_the_cores_that_actors_leave_idle(options, cores, threads):
    assert learner_threads(Settings.parse({"env": "E", **options}), cores) == threads
