"""Measure SBX on the matched DQN workload, with a dueling network and double Q-learning targets.

SBX has neither, so this script gives it both. Its loop and its uniform replay stay as they are.
"""

import argparse
from functools import partial

import flax.linen as nn
import gymnasium as gym
import jax
import jax.numpy as jnp
import sbx.dqn.policies
from matched import Dqn, expect
from output import emit
from sb3_loop import configure_torch, measure
from sbx import DQN
from stable_baselines3.common.vec_env import DummyVecEnv
from window import Window


class Dueling(sbx.dqn.policies.QNetwork):
    @nn.compact
    def __call__(self, x):
        for width in Dqn.HIDDEN:
            x = nn.relu(nn.Dense(width)(x))
        outputs = nn.Dense(self.n_actions + 1)(x)
        advantages = outputs[:, :-1]
        return outputs[:, -1:] + advantages - advantages.mean(1, keepdims=True)


def double_step(state, observations, replay_actions, next_observations, rewards, dones, discounts):
    best = state.apply_fn(state.params, next_observations).argmax(1, keepdims=True)
    following = jnp.take_along_axis(state.apply_fn(state.target_params, next_observations), best, 1)
    targets = rewards + (1 - dones) * discounts * following[:, 0]

    def loss(parameters):
        q = jnp.take_along_axis(state.apply_fn(parameters, observations), replay_actions, 1)[:, 0]
        return 0.5 * jnp.square(q - targets).mean(), q.mean()

    values, gradients = jax.value_and_grad(loss, has_aux=True)(state.params)
    return state.apply_gradients(grads=gradients), values


def build(train_freq: int) -> DQN:
    sbx.dqn.policies.QNetwork, DQN.update_qnetwork = Dueling, staticmethod(jax.jit(double_step))
    return DQN(
        "MlpPolicy",
        DummyVecEnv([partial(gym.make, Dqn.ENV, disable_env_checker=True)] * Dqn.ENVS),
        buffer_size=Dqn.CAPACITY,
        learning_starts=Dqn.PREFILL,
        batch_size=Dqn.BATCH,
        train_freq=train_freq,
        gradient_steps=train_freq * Dqn.ENVS * Dqn.SAMPLES_PER_INSERT // Dqn.BATCH,
        target_update_interval=Dqn.TARGET_PERIOD,
        seed=0,
    )


def counters(model: DQN) -> dict[str, int]:
    return {"samples": model.num_timesteps, "gradient_steps": int(model.policy.qf_state.step)}


def verify(model: DQN, window: Window) -> dict[str, object]:
    weights = [leaf for leaf in jax.tree.leaves(model.policy.qf_state.params) if leaf.ndim == 2]
    rows = window.counts["gradient_steps"] * model.batch_size
    return expect(
        envs=(model.n_envs, Dqn.ENVS),
        network=([each.shape for each in weights], [(4, 256), (256, 256), (256, 3)]),
        dtype=({str(each.dtype) for each in weights} == {"float32"}, True),
        samples_per_insert=(rows / window.counts["samples"], Dqn.SAMPLES_PER_INSERT),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=10.0, help="the least time to measure for")
    parser.add_argument("--train-freq", type=int, default=1, help="gradient steps in one call")
    args = parser.parse_args()

    configure_torch(1)  # Torch only stores the replay buffer here. JAX uses every core.
    model = build(args.train_freq)
    window = Window(args.seconds, partial(counters, model))
    measure(model, window)
    emit({**window.figures(), "work": verify(model, window)}, ("sbx-rl", "jax", "gymnasium"))


if __name__ == "__main__":
    main()
