"""`measure` chooses a fair window for simulated trainers whose true rate is known."""

import pytest

from tests.bench.commands.measure.simulated import Env, Trainer


def cycle_of(trainer, rollout, update, *envs):
    def cycle():
        trainer.play(rollout, *envs)
        trainer.learn(update)

    return cycle


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("rollout, update", [(30, 0.1), (100, 3), (1000, 2), (1, 0.02)])
def test_it_spans_whole_cycles(rollout, update, threads):
    trainer, envs = Trainer(), [Env("collect", thread=n) for n in range(threads)]
    rate = trainer.measure(cycle_of(trainer, rollout, update, *envs))
    window = trainer.choice.window
    assert rate == pytest.approx(threads * rollout / (rollout / 100 + update), rel=0.01)
    assert (trainer.choice.doubts, window.envs) == ([], threads)
    assert window.step_share + window.paused_share == pytest.approx(1, abs=0.02)


def test_a_first_update_that_compiles_is_start_up():
    trainer, env = Trainer(shows_updates=False), Env("collect")
    rate = trainer.measure(cycle_of(trainer, 100, 0.5, env), cycle_of(trainer, 100, 20, env))
    assert rate == pytest.approx(100 / 1.5)


def test_a_short_pre_fill_is_start_up_even_where_updates_cannot_be_seen():
    trainer, env = Trainer(shows_updates=False), Env("collect")
    rate = trainer.measure(cycle_of(trainer, 1, 0.03, env), lambda: trainer.play(300, env))
    assert rate == pytest.approx(25, rel=0.02)


@pytest.mark.parametrize("steps_before_pre_training", [None, 0, 30])
def test_a_long_pre_fill_is_start_up(steps_before_pre_training):
    trainer, env = Trainer(), Env("collect")

    def pre_fill():
        if steps_before_pre_training is not None:
            trainer.play(steps_before_pre_training, env)
            trainer.learn(0.01)
        trainer.play(2500, env)

    # Learning slows this trainer so little that the change in rate does not reveal the pre-fill.
    assert trainer.measure(cycle_of(trainer, 1, 0.003, env), pre_fill) == pytest.approx(1 / 0.013)


@pytest.mark.parametrize("rollout, update, rollouts", [(1, 0.01, 70), (40, 0.6, 3), (40, 0.1, 5)])
def test_evaluations_time_is_in_the_rate_and_its_steps_are_not(rollout, update, rollouts):
    trainer, env, held_out = Trainer(), Env("collect", episode=37), Env("score")

    def cycle():
        for _ in range(rollouts):
            cycle_of(trainer, rollout, update, env)()
        trainer.play(100, held_out)

    seconds = rollouts * (rollout / 100 + update) + 1
    assert trainer.measure(cycle) == pytest.approx(rollouts * rollout / seconds, rel=0.01)
    assert trainer.choice.window.evaluation_share == pytest.approx(1 / seconds, rel=0.02)


def test_it_waits_for_an_evaluation_that_it_saw_during_the_pre_fill():
    trainer, env, held_out = Trainer(), Env("collect", episode=37), Env("evaluate", named=1)

    def pre_fill():
        for _ in range(3):
            trainer.play(300, env)
            trainer.play(200, held_out)

    def cycle():
        for _ in range(300):
            cycle_of(trainer, 1, 0.02, env)()
        trainer.play(200, held_out)

    assert trainer.measure(cycle, pre_fill) == pytest.approx(300 / 11, rel=0.01)


def test_what_it_could_not_see_is_said():
    trainer, env = Trainer(), Env("collect", episode=10**6)
    trainer.play(500, env)
    trainer.poll()
    episodes, learning = trainer.choice.doubts
    assert ("fewer episodes" in episodes, "no learning" in learning) == (True, True)
    assert trainer.choice.is_pre_fill
