"""Measure SBX, which is Stable-Baselines3 on JAX, on the matched SAC workload."""

import argparse
from functools import partial

import gymnasium as gym
import jax
from matched import Sac, expect
from output import emit
from sb3_loop import configure_torch, measure
from sbx import SAC
from stable_baselines3.common.vec_env import DummyVecEnv
from window import Window


def build(train_freq: int) -> SAC:
    return SAC(
        "MlpPolicy",
        DummyVecEnv([partial(gym.make, Sac.ENV, disable_env_checker=True)] * Sac.ENVS),
        buffer_size=Sac.CAPACITY,
        learning_starts=Sac.PREFILL,
        batch_size=Sac.BATCH,
        train_freq=train_freq,
        gradient_steps=train_freq * Sac.ENVS * Sac.SAMPLES_PER_INSERT // Sac.BATCH,
        policy_delay=1,
        policy_kwargs={"net_arch": list(Sac.HIDDEN)},
        seed=0,
    )


def counters(model: SAC) -> dict[str, int]:
    return {
        "samples": model.num_timesteps,
        "gradient_steps": int(model.policy.qf_state.step),
        "actor_steps": int(model.policy.actor_state.step),
        "temperature_steps": int(model.ent_coef_state.step),
    }


def verify(model: SAC, window: Window) -> dict[str, object]:
    counts = window.counts
    steps = counts["gradient_steps"]
    actor, critics = (
        [leaf for leaf in jax.tree.leaves(state.params) if leaf.ndim == axes]
        for state, axes in ((model.policy.actor_state, 2), (model.policy.qf_state, 3))
    )
    return expect(
        envs=(model.n_envs, Sac.ENVS),
        actor=([each.shape for each in actor], [(3, 256), (256, 256), (256, 1), (256, 1)]),
        critics=([each.shape for each in critics], [(2, 4, 256), (2, 256, 256), (2, 256, 1)]),
        dtype=({str(each.dtype) for each in actor + critics} == {"float32"}, True),
        samples_per_insert=(steps * model.batch_size / counts["samples"], Sac.SAMPLES_PER_INSERT),
        actor_updates_per_step=(counts["actor_steps"] / steps, 1),
        temperature_updates_per_step=(counts["temperature_steps"] / steps, 1),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--seconds", type=float, default=10.0, help="the minimum time to measure for"
    )
    parser.add_argument("--train-freq", type=int, default=1, help="gradient steps in one call")
    args = parser.parse_args()

    configure_torch(1)  # Torch only stores the replay buffer here. JAX uses every core.
    model = build(args.train_freq)
    window = Window(args.seconds, partial(counters, model))
    measure(model, window)
    emit({**window.figures(), "work": verify(model, window)}, ("sbx-rl", "jax", "gymnasium"))


if __name__ == "__main__":
    main()
