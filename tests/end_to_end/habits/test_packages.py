"""Real packages, named as their users name them. The `test-envs` extra installs them."""

import importlib.util

import pytest

from tests.end_to_end.habits.using import collected, trained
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
