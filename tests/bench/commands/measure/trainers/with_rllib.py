"""python with_rllib.py RUNNERS"""

import sys

import ray
import tallied
from ray.rllib.algorithms.ppo import PPOConfig
from ray.tune import register_env

if __name__ == "__main__":
    ray.init(address="local", include_dashboard=False, num_cpus=4)
    register_env("tallied", lambda config: tallied.gym.make("tallied:Tallied-v0"))
    algorithm = (
        PPOConfig()
        .environment("tallied")
        .env_runners(num_env_runners=int(sys.argv[1]))
        .training(train_batch_size_per_learner=512, num_epochs=4)
        .build_algo()
    )
    steps = 0
    while True:
        tallied.log(steps)
        steps = algorithm.train()["num_env_steps_sampled_lifetime"]
