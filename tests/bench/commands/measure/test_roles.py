"""`measure` classifies a simulated trainer's envs as training, evaluation or behind another env."""

import pytest

from rollbench.bench.commands.measure import roles
from rollbench.bench.commands.measure.inside.layout import FOUND
from rollbench.bench.commands.measure.proxies import ProxyFinder
from tests.bench.commands.measure.simulated import Env, Trainer


def judged(first, second, rollouts, rollout=30, second_steps=100, **options):
    """Train on `first` and then play `second`, ten times. Return their roles and any message."""
    trainer = Trainer(**options)
    for _ in range(10):
        for _ in range(rollouts):
            trainer.play(rollout, first)
            trainer.learn(0.2)
        trainer.play(second_steps, second)
    found = roles.assign(trainer.counts(), set())
    return list(found.of.values()), found.unclear


@pytest.mark.parametrize("shows_updates", [True, False])
@pytest.mark.parametrize("thread", [1, 2])
def test_an_env_that_only_plays_whole_episodes_is_evaluations(thread, shows_updates):
    found = judged(Env("a"), Env("b", thread=thread), 1, shows_updates=shows_updates)
    assert found == (["training", "evaluation"], None)


@pytest.mark.parametrize("rollout, second_steps", [(50, 100), (30, 70), (50, 70)])
def test_an_env_whose_turns_hold_no_update_is_evaluations(rollout, second_steps):
    found = judged(Env("a"), Env("b"), 4, rollout, second_steps)
    assert found == (["training", "evaluation"], None)


def test_names_decide_where_both_play_whole_episodes():
    found = judged(Env("train_and_eval", named=1), Env("evaluate", named=2), 1, rollout=50)
    assert found == (["training", "evaluation"], None)


def test_a_trainer_may_collect_in_a_function_named_evaluate():
    assert judged(Env("evaluate", named=1), Env("b"), 1) == (["training", "evaluation"], None)


def test_where_it_cannot_tell_it_asks_for_one_line_which_settles_it():
    _, unclear = judged(Env("a"), Env("b"), 1, rollout=50)
    assert roles.NAME_THE_ENV in unclear and "train.py:1" in unclear
    named = Env("a")
    named.declared = True
    assert judged(named, Env("b"), 1, rollout=50) == (["training", "other"], None)


def test_two_tasks_that_are_both_learned_from_are_both_trainings():
    trainer, tasks = Trainer(), [Env("a"), Env("b")]
    for _ in range(5):
        for task, steps in zip(tasks, (200, 50), strict=True):
            for _ in range(steps):
                trainer.play(1, task)
                trainer.learn(0.01)
    found = roles.assign(trainer.counts(), set())
    assert (list(found.of.values()), found.unclear) == (["training", "training"], None)


def test_a_learned_model_of_the_env_is_not_counted():
    found, _ = judged(Env("real"), Env("model", origin=FOUND), 1, second_steps=70)
    assert found == ["training", "other"]


@pytest.mark.parametrize("has_jax", [True, False])
def test_whole_episodes_beside_jax_may_be_a_compiled_loops_evaluation(has_jax):
    trainer, env = Trainer(shows_updates=False, has_jax=has_jax), Env("a")
    for _ in range(4):
        trainer.learn(1)
        trainer.play(100, env)
    unclear = roles.assign(trainer.counts(), set()).unclear
    assert (roles.REPORT_FROM_JAX in (unclear or "")) == has_jax


@pytest.mark.parametrize("frames", [1, 4])
def test_an_env_that_steps_only_within_anothers_calls_is_behind_it(frames):
    front, back, worker = Env("proxy"), Env("serve", thread=2), Env("collect", thread=3)
    for second in range(1, 20):
        front.step(second, second + 0.99)
        for frame in range(frames):
            back.step(second + 0.1 + frame / 10, second + 0.15 + frame / 10)
        worker.step(second * 0.93, second * 0.93 + 0.1)  # Most fall within `front`'s calls too.
    streams = [each.stream() for each in (front, back, worker)]
    assert ProxyFinder().served(streams) == {"serve 2"}


def test_a_quick_worker_is_not_behind_a_slow_one():
    slow, quick = Env("collect"), Env("collect", thread=2)
    for second in range(1, 20):
        slow.step(second, second + 0.9)
        quick.step(second + 0.1, second + 0.2)
    assert ProxyFinder().served([slow.stream(), quick.stream()]) == set()
