"""The product's own configuration, for suites that time a part of it."""

import math
from contextlib import closing
from typing import Any

from rollbench.actors.envs.probe import Environment, probe
from rollbench.bench.micro.suite import Context
from rollbench.config.job import Job, plan
from rollbench.config.settings import Settings
from rollbench.core.batches import Batch
from rollbench.core.weights import Weights


def job_settings(context: Context, **given: Any) -> Settings:
    """On `Synthetic-v0` at the suite's sizes, unless `given` says otherwise."""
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
    same = ("hidden", "seed", "device", "learner_threads", "backend")
    return Settings.parse(shared | {name: getattr(s, name) for name in same} | given)


def job(
    context: Context,
    settings: Settings,
    actors: int = 1,
    envs: int = 1,
    environment: Environment | None = None,
) -> Job:
    environment = environment or probe(settings.env, settings.env_kwargs)
    return plan(settings, environment, actors, envs, context.machine.memory_bytes)


def first_batch(job: Job, weights: Weights) -> Batch:
    """What the replay would hand the learner first."""
    hub = job.build_hub()
    with closing(job.build_collector(0)) as collector:
        collector.policy.load(weights)
        while (draw := hub.draw()) is None:
            hub.table.reserve()
            hub.receive(collector.collect())
    return draw.batch
