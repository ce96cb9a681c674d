"""Stable-Baselines3's PPO on four normalised CartPoles, each in a process of its own."""

import own_count
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import SubprocVecEnv, VecNormalize


class LogRollouts(BaseCallback):
    def _on_rollout_end(self) -> None:
        own_count.log(self.num_timesteps)

    def _on_step(self) -> bool:
        return True


if __name__ == "__main__":
    envs = make_vec_env("CartPole-v1", 4, vec_env_cls=SubprocVecEnv)
    model = PPO("MlpPolicy", VecNormalize(envs), n_steps=256, device="cpu")
    model.learn(10**9, callback=LogRollouts())
