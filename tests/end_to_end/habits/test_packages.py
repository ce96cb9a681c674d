"""Envs from real third-party packages, which the `test-envs` extra installs."""

import importlib.util

import numpy as np
import pytest

from rollbench.bench.commands.check.check import check
from rollbench.core.errors import BadInput
from tests.end_to_end.habits.using import collected, planned, trained
from tests.needs import missing

pytestmark = pytest.mark.slow


def need(module):
    if importlib.util.find_spec(module) is None:
        missing(f"needs {module}, of the test-envs extra")


def test_minigrid_runs_through_its_own_wrapper():
    need("minigrid")
    rollout = collected(
        "minigrid:MiniGrid-Empty-5x5-v0", wrapper="minigrid.wrappers:ImgObsWrapper"
    ).rollout
    assert len(rollout) == 24 and rollout.obs.max() <= 10


@pytest.mark.parametrize(
    ("module", "env", "kwargs"),
    [
        ("gymnax", "gymnax:CartPole-v1", {}),
        ("gym", "gym:CartPole-v1", {}),
        (
            "stable_baselines3",
            "stable_baselines3.common.env_util:make_vec_env",
            {"env_id": "CartPole-v1"},
        ),
    ],
)
def test_every_step_of_another_librarys_cartpole_is_a_sample(module, env, kwargs):
    need(module)
    hand_off = collected(env, env_kwargs=kwargs, rollout_length=100)
    rollout, episodes = hand_off.rollout, hand_off.episodes
    assert len(rollout) == 200
    assert (
        episodes.total_return == episodes.steps and episodes.count == rollout.terminated.sum() > 2
    )
    firsts = rollout.obs[1:][rollout.terminated[:-1]]
    assert abs(firsts).max() <= 0.05


def test_mpe2_gives_a_sample_for_each_agent():
    need("mpe2")
    run = trained("mpe2.simple_spread_v4:parallel_env", batch_size=96).training
    assert run.copies.samples_per_step == 3
    assert run.evaluation_steps == 2 * 4 * 25 * 3  # greedy, and sampled


OLD_WRAPPER = """
import gym

class Doubles(gym.Wrapper):
    def reset(self):
        return self.env.reset()

    def step(self, action):
        obs, reward, done, info = self.env.step(action)
        return obs, 2 * reward, done, info

    def close(self):
        pass
"""


def test_an_old_wrapper_gets_an_old_env_as_it_is(tmp_path):
    need("gym")
    (tmp_path / "old_wrapper.py").write_text(OLD_WRAPPER)
    plain = collected("Unported").rollout
    wrapped = collected("Unported", wrapper=f"{tmp_path}/old_wrapper.py:Doubles").rollout
    assert plain.rewards.any() and (wrapped.rewards == 2 * plain.rewards).all()


def test_an_old_env_from_the_users_own_gym_make_runs_and_leaves_numpy_alone(tmp_path):
    need("gym")
    (file := tmp_path / "makes_old_env.py").write_text(
        "import gym\ndef make(): return gym.wrappers.ClipAction(gym.make('Pendulum-v1'))"
    )
    assert len(collected(f"{file}:make").rollout) == 24
    assert not hasattr(np, "bool8") and not hasattr(np, "float_")


def test_an_env_that_uses_a_removed_numpy_name_gets_advice_that_works(tmp_path):
    need("gym")
    with pytest.raises(BadInput, match=r"older NumPy: numpy\.float_ does not exist") as refusal:
        planned("gym:Acrobot-v1")
    first_line = str(refusal.value).partition("begin the file with: ")[2].splitlines()[0]
    (file := tmp_path / "mends_acrobot.py").write_text(
        f"{first_line}\nimport gym\ndef make(): return gym.make('Acrobot-v1')"
    )
    assert check(f"{file}:make", seconds=1e-9).works  # in a subprocess, whose NumPy may change
