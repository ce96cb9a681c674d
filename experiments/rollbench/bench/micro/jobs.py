"""Builds real training jobs for the suites, so that they time the same code as a sweep does."""

import math
from typing import Any

from rollbench.actors.envs.environment import Environment
from rollbench.actors.inspection.describing import describe_env
from rollbench.bench.micro.suite import SuiteContext
from rollbench.config.job import Job
from rollbench.config.planning import plan
from rollbench.config.settings import Settings


def job_settings(context: SuiteContext, **given: Any) -> Settings:
    """Return sweep settings for `Synthetic-v0` at the suite's sizes, overridden by `given`."""
    s = context.settings
    shared = {
        "env": "Synthetic-v0",
        "env_kwargs": {
            "obs_size": math.prod(s.obs_shape),
            "action_size": s.action_size,
            "episode_length": s.episode_length,
        },
        "anneal": False,
        "baseline": False,
    }
    same = ("hidden", "seed", "device", "learner_threads", "backend", "step_timeout")
    return Settings.parse(shared | {name: getattr(s, name) for name in same} | given)


def job(
    context: SuiteContext,
    settings: Settings,
    actors: int = 1,
    envs: int = 1,
    environment: Environment | None = None,
) -> Job:
    """Plan a job. The env gets discrete actions if the algorithm cannot use continuous ones."""
    if environment is None:
        environment = describe_env(settings.env, settings.env_kwargs)
        if settings.algorithm().policy.unsuited(environment.spaces, settings.env):
            environment = describe_env(settings.env, {**settings.env_kwargs, "discrete": True})
    return plan(
        settings.overridden({"actors": actors, "envs_per_actor": envs}),
        environment,
        context.machine.memory_bytes,
    )
