"""Drive an RLlib algorithm's own training loop on a Ray instance that stays on this machine."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import ray
import torch
from ray.rllib.algorithms import Algorithm, AlgorithmConfig
from ray.rllib.core.learner import Learner
from window import Window

PACKAGES = ("ray", "torch", "gymnasium")


@contextmanager
def running(config: AlgorithmConfig, threads: int) -> Iterator[Algorithm]:
    """Build the RLlib algorithm with a local learner, since a remote one is slower on a CPU."""
    if not (Path.home() / "ray_bootstrap_config.yaml").exists():
        raise SystemExit("start this through environment.run, which keeps Ray on this machine")
    torch.set_num_threads(threads)
    torch.distributions.Distribution.set_default_validate_args(False)
    config.environment(disable_env_checking=True)
    # Turn off Gymnasium's env checker too. A native vector env has none, and rejects the argument.
    if config.gym_env_vectorize_mode == "sync":
        config.environment(env_config={"disable_env_checker": True})
    config.learners(num_learners=0)
    # Results are compiled and written once an iteration, so an iteration spans many short updates.
    config.reporting(min_time_s_per_iteration=1, min_sample_timesteps_per_iteration=0)
    config.debugging(log_level="ERROR", log_sys_usage=False, seed=0)
    ray.init(
        address="local",
        # Runners that Ray has no CPU for would wait for ever.
        num_cpus=max(len(os.sched_getaffinity(0)), config.num_env_runners),
        num_gpus=0,
        include_dashboard=False,
        log_to_driver=False,
    )
    try:
        algorithm = config.build_algo()
        yield algorithm
        algorithm.stop()
    finally:
        ray.shutdown()


def measure(algorithm: Algorithm, window: Window) -> None:
    while not window.closed:
        algorithm.train()
        window.boundary()


def learner_of(algorithm: Algorithm) -> Learner:
    return algorithm.learner_group._learner


def lifetime(algorithm: Algorithm, *key: str) -> int:
    return int(algorithm.metrics.peek(key, default=0))


def env_count(algorithm: Algorithm) -> int:
    """Count the envs that RLlib steps: those of the remote runners, or else of the local one."""
    return sum(
        algorithm.env_runner_group.foreach_env_runner(
            lambda runner: runner.num_envs, local_env_runner=not algorithm.config.num_env_runners
        )
    )
