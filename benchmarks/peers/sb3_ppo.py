"""Measure Stable-Baselines3 on the matched PPO workload."""

import argparse
from functools import partial

import gymnasium as gym
from matched import Ppo, dtypes, expect, layers
from output import emit
from sb3_loop import PACKAGES, configure_torch, measure
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv
from torch import nn
from window import Window, steps_taken


def build(vec: str) -> PPO:
    # make_vec_env is avoided, because it adds a Monitor wrapper that only logging needs.
    makers = [partial(gym.make, Ppo.ENV, disable_env_checker=True)] * Ppo.ENVS
    # The workers are forked, since 64 fresh interpreters would each import torch.
    envs = DummyVecEnv(makers) if vec == "dummy" else SubprocVecEnv(makers, start_method="fork")
    return PPO(
        "MlpPolicy",
        envs,
        n_steps=Ppo.BATCH // Ppo.ENVS,
        batch_size=Ppo.MINIBATCH,
        n_epochs=Ppo.EPOCHS,
        policy_kwargs={
            "net_arch": {"pi": list(Ppo.HIDDEN), "vf": list(Ppo.HIDDEN)},
            "activation_fn": nn.Tanh,
            # eps is the library's default, which passing any optimiser argument would drop.
            "optimizer_kwargs": {"eps": 1e-5, "fused": True},
        },
        device="cpu",
        seed=0,
    )


def counters(model: PPO) -> dict[str, int]:
    return {
        "samples": model.num_timesteps,
        "gradient_steps": steps_taken(model.policy.optimizer),
        "epochs": model._n_updates,
    }


def verify(model: PPO, window: Window) -> dict[str, object]:
    policy, counts = model.policy, window.counts
    updates = counts["samples"] / Ppo.BATCH
    return expect(
        envs=(model.n_envs, Ppo.ENVS),
        policy=(layers(policy.mlp_extractor.policy_net, policy.action_net), Ppo.POLICY),
        value=(layers(policy.mlp_extractor.value_net, policy.value_net), Ppo.VALUE),
        dtype=(dtypes(policy), "torch.float32"),
        batch=(model.rollout_buffer.buffer_size * model.n_envs, Ppo.BATCH),
        epochs=(counts["epochs"] / updates, Ppo.EPOCHS),
        minibatch=(Ppo.BATCH * counts["epochs"] / counts["gradient_steps"], Ppo.MINIBATCH),
        gradient_steps_per_update=(counts["gradient_steps"] / updates, Ppo.STEPS_PER_UPDATE),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--seconds", type=float, default=10.0, help="the minimum time to measure for"
    )
    parser.add_argument("--threads", type=int, default=1, help="the number of torch threads")
    parser.add_argument("--vec", choices=("dummy", "subproc"), default="dummy")
    args = parser.parse_args()

    configure_torch(args.threads)
    model = build(args.vec)
    window = Window(args.seconds, partial(counters, model))
    measure(model, window)
    model.env.close()
    emit({**window.figures(), "work": verify(model, window)}, PACKAGES)


if __name__ == "__main__":
    main()
