"""Time Stable-Baselines3's PPO, at its default settings, to a mean return of 475 on CartPole."""

import argparse
import time

import gymnasium as gym
import numpy as np
import poles
import torch
from output import emit
from sb3_loop import PACKAGES, configure_torch, learn_until
from stable_baselines3 import PPO

ENV = "CartPole-v1"
TARGET = 475.0
SCREEN_EPISODES = 10
CONFIRM_EPISODES = 100


@torch.no_grad()
def mean_return(model: PPO, episodes: int, seed: int, slow: bool) -> float:
    """Play one episode in each of `episodes` envs, so that short episodes count no more often."""
    if slow:
        envs = gym.vector.SyncVectorEnv([poles.slow] * episodes)
    else:
        envs = gym.make_vec(ENV, episodes, vectorization_mode="vector_entry_point")
    observations, _ = envs.reset(seed=seed)
    returns = np.zeros(episodes)
    playing = np.ones(episodes, dtype=bool)
    policy = model.policy
    while playing.any():
        # The same action as predict(deterministic=True), without its checks and distribution.
        logits = policy.action_net(policy.mlp_extractor.forward_actor(torch.tensor(observations)))
        observations, rewards, terminated, truncated, _ = envs.step(logits.argmax(1).numpy())
        returns += rewards * playing
        playing &= ~(terminated | truncated)
    envs.close()
    return float(returns.mean())


class TargetCheck:
    """Checks whether the policy has reached the target return.

    A quick evaluation runs at the first update after every `every` samples, and a longer one
    confirms a pass.
    """

    def __init__(self, model: PPO, every: int, max_samples: int, seed: int, slow: bool) -> None:
        self._slow = slow
        self.reached = False
        self.samples = 0
        self.seconds = 0.0
        self.last_return: float | None = None
        self._model = model
        self._every = every
        self._max_samples = max_samples
        self._seeds = np.random.default_rng(seed)

    def finished(self) -> bool:
        before, self.samples = self.samples, self._model.num_timesteps
        if self.samples // self._every > before // self._every:
            started = time.perf_counter()
            self.reached = self._passes(SCREEN_EPISODES) and self._passes(CONFIRM_EPISODES)
            self.seconds += time.perf_counter() - started
        return self.reached or self.samples >= self._max_samples

    def _passes(self, episodes: int) -> bool:
        seed = int(self._seeds.integers(2**62))
        self.last_return = mean_return(self._model, episodes, seed, self._slow)
        return self.last_return >= TARGET


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--threads", type=int, default=1, help="the number of torch threads")
    parser.add_argument("--eval-every", type=int, default=10_000, help="samples between checks")
    parser.add_argument("--max-samples", type=int, default=300_000, help="the sample budget")
    parser.add_argument("--slow", action="store_true", help="add 0.5 ms of CPU time to each step")
    args = parser.parse_args()

    configure_torch(args.threads)
    model = PPO("MlpPolicy", poles.slow() if args.slow else ENV, seed=args.seed, device="cpu")
    check = TargetCheck(model, args.eval_every, args.max_samples, args.seed, args.slow)

    started = time.perf_counter()
    learn_until(model, check.finished)
    result = {
        "seconds": time.perf_counter() - started,
        "evaluation_seconds": check.seconds,
        "samples": check.samples,
        "reached": check.reached,
        "last_return": check.last_return,
        "work": {
            "envs": model.n_envs,
            "batch": model.n_steps * model.n_envs,
            "minibatch": model.batch_size,
            "epochs": model.n_epochs,
        },
    }
    emit(result, PACKAGES)


if __name__ == "__main__":
    main()
