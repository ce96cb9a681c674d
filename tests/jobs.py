"""Builders of small jobs and rollouts."""

import numpy as np

from rollbench.actors.inspection.describing import describe_env
from rollbench.config.planning import plan
from rollbench.config.settings import Settings
from rollbench.core.data.rollout import Rollout


def job(env, actors=1, envs=2, memory=2**34, **options):
    settings = Settings.parse({"env": env, "hidden": 8, "device": "cpu", **options})
    point = settings.overridden({"actors": actors, "envs_per_actor": envs})
    environment = describe_env(env, settings.env_kwargs, settings.vectorization)
    return plan(point, environment, memory)


def rollout(lengths, first=0):
    """Build a rollout with segments of these lengths.

    Row i has the observation `first + i`, and the next observation `first + i + 0.5`.
    """
    rows = np.arange(first, first + sum(lengths), dtype=np.float32)
    last = np.zeros(len(rows), bool)
    last[np.cumsum(lengths) - 1] = True
    column = rows[:, None]
    terminated, extras = last & (rows % 2 == 0), {"log_probs": -rows}
    return Rollout(column, column, rows, terminated, last, column[last] + 0.5, extras)
