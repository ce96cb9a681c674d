"""Time Stable-Baselines3's PPO on a MuJoCo task, at the settings of a rollbench result."""

import argparse
import json
import time
from functools import partial

import gymnasium as gym
from output import emit
from sb3_loop import PACKAGES, configure_torch, learn_until
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--config", type=json.loads, required=True)
    parser.add_argument("--samples", type=int, required=True)
    args = parser.parse_args()

    configure_torch(1)
    given = args.config
    count = given["actors"][0] * given["envs_per_actor"][0]
    envs = DummyVecEnv([partial(gym.make, given["env"], disable_env_checker=True)] * count)
    model = PPO(
        "MlpPolicy",
        VecNormalize(envs, gamma=given["gamma"]),
        learning_rate=given["learning_rate"],
        n_steps=given["batch_size"] // count,
        batch_size=given["minibatch_size"],
        n_epochs=given["epochs"],
        gamma=given["gamma"],
        gae_lambda=given["gae_lambda"],
        policy_kwargs={
            "net_arch": given["hidden"],
            "optimizer_kwargs": {"eps": 1e-5, "fused": True},
        },
        seed=given["seed"],
        device="cpu",
    )
    began = time.perf_counter()
    learn_until(model, lambda: model.num_timesteps >= args.samples)
    emit({"samples_per_second": model.num_timesteps / (time.perf_counter() - began)}, PACKAGES)


if __name__ == "__main__":
    main()
