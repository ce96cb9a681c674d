"""python single_file.py ENVS: cross-entropy search on Gymnasium's async vector env."""

import sys

import gymnasium as gym
import numpy as np
import tallied

if __name__ == "__main__":
    count, rng = int(sys.argv[1]), np.random.default_rng(0)
    envs = gym.make_vec("Tallied-v0", count, vectorization_mode="async")
    (obs, _), ended = envs.reset(seed=0), np.zeros(count, bool)
    mean, steps = np.zeros(4), 0
    while True:
        tallied.log(steps)
        weights, falls = mean + rng.normal(size=(count, 4)), np.zeros(count)
        for _ in range(200):
            obs, _, fell, truncated, _ = envs.step(((obs * weights).sum(1) > 0).astype(int))
            steps, ended, falls = steps + np.count_nonzero(~ended), fell | truncated, falls + fell
        mean = 0.9 * mean + 0.1 * weights[falls.argmin()]
        sum(range(3 * 10**6))  # stands in for an update
