"""Measure Stable-Baselines3 on the matched SAC workload. Its replay buffer is uniform."""

from functools import partial

import gymnasium as gym
from matched import Sac, dtypes, expect, layers
from sb3_loop import run_with_threads
from stable_baselines3 import SAC
from stable_baselines3.common.vec_env import DummyVecEnv
from torch import nn
from window import Window, steps_taken


def build() -> SAC:
    return SAC(
        "MlpPolicy",
        DummyVecEnv([partial(gym.make, Sac.ENV, disable_env_checker=True)] * Sac.ENVS),
        buffer_size=Sac.CAPACITY,
        learning_starts=Sac.PREFILL,
        batch_size=Sac.BATCH,
        train_freq=1,
        gradient_steps=Sac.ENVS * Sac.SAMPLES_PER_INSERT // Sac.BATCH,
        target_update_interval=1,
        policy_kwargs={
            "net_arch": list(Sac.HIDDEN),
            "activation_fn": nn.ReLU,
            "optimizer_kwargs": {"fused": True},
        },
        device="cpu",
        seed=0,
    )


def counters(model: SAC) -> dict[str, int]:
    return {
        "samples": model.num_timesteps,
        "gradient_steps": steps_taken(model.critic.optimizer),
        "actor_steps": steps_taken(model.actor.optimizer),
        "temperature_steps": steps_taken(model.ent_coef_optimizer),
    }


def verify(model: SAC, window: Window) -> dict[str, object]:
    actor, counts = model.actor, window.counts
    steps = counts["gradient_steps"]
    # The mean and the log deviation have a head each: together, one layer of twice the width.
    head = nn.Linear(actor.mu.in_features, actor.mu.out_features + actor.log_std.out_features)
    return expect(
        envs=(model.n_envs, Sac.ENVS),
        actor=(layers(actor.latent_pi, head), Sac.ACTOR),
        critics=([layers(critic) for critic in model.critic.q_networks], [Sac.CRITIC] * 2),
        dtype=(dtypes(model.policy), "torch.float32"),
        batch=(model.batch_size, Sac.BATCH),
        samples_per_insert=(steps * model.batch_size / counts["samples"], Sac.SAMPLES_PER_INSERT),
        actor_updates_per_step=(counts["actor_steps"] / steps, 1),
        temperature_updates_per_step=(counts["temperature_steps"] / steps, 1),
        target_updates_per_step=(1 / model.target_update_interval, 1),
        replay=(type(model.replay_buffer).__name__, "ReplayBuffer"),
    )


if __name__ == "__main__":
    run_with_threads(__doc__, build, counters, verify)
