"""Measure Stable-Baselines3 on the matched DQN workload. Its replay buffer is uniform."""

from functools import partial

import gymnasium as gym
from matched import Dqn, dtypes, expect, layers
from sb3_loop import run_with_threads
from stable_baselines3 import DQN
from stable_baselines3.common.vec_env import DummyVecEnv
from torch import nn
from window import Window, steps_taken


def build() -> DQN:
    return DQN(
        "MlpPolicy",
        DummyVecEnv([partial(gym.make, Dqn.ENV, disable_env_checker=True)] * Dqn.ENVS),
        buffer_size=Dqn.CAPACITY,
        learning_starts=Dqn.PREFILL,
        batch_size=Dqn.BATCH,
        train_freq=1,
        gradient_steps=Dqn.ENVS * Dqn.SAMPLES_PER_INSERT // Dqn.BATCH,
        target_update_interval=Dqn.TARGET_PERIOD * Dqn.ENVS,
        policy_kwargs={
            "net_arch": list(Dqn.HIDDEN),
            "activation_fn": nn.ReLU,
            "optimizer_kwargs": {"fused": True},
        },
        device="cpu",
        seed=0,
    )


def counters(model: DQN) -> dict[str, int]:
    return {"samples": model.num_timesteps, "gradient_steps": steps_taken(model.policy.optimizer)}


def verify(model: DQN, window: Window) -> dict[str, object]:
    rows = window.counts["gradient_steps"] * model.batch_size
    return expect(
        envs=(model.n_envs, Dqn.ENVS),
        network=(layers(model.q_net.q_net), Dqn.NETWORK),
        dtype=(dtypes(model.policy), "torch.float32"),
        batch=(model.batch_size, Dqn.BATCH),
        samples_per_insert=(rows / window.counts["samples"], Dqn.SAMPLES_PER_INSERT),
        n_steps=(model.n_steps, 1),
    )


if __name__ == "__main__":
    run_with_threads(__doc__, build, counters, verify)
