"""Stable-Baselines3's SAC on Pendulum, with a long pre-fill and an `EvalCallback`."""

import own_count
from stable_baselines3 import SAC
from stable_baselines3.common.callbacks import BaseCallback, EvalCallback
from stable_baselines3.common.env_util import make_vec_env

PRE_FILL = 20_000


class LogEvaluations(BaseCallback):
    def _on_step(self) -> bool:
        if self.num_timesteps > PRE_FILL:
            own_count.log(self.num_timesteps)
        return True


if __name__ == "__main__":
    evaluation = EvalCallback(
        make_vec_env("Pendulum-v1"),
        callback_after_eval=LogEvaluations(),
        n_eval_episodes=2,
        eval_freq=250,
        best_model_save_path=".",
    )
    model = SAC("MlpPolicy", "Pendulum-v1", learning_starts=PRE_FILL, device="cpu")
    model.learn(10**9, callback=evaluation)
