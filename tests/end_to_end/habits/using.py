"""Helpers that run short trainings and collections on the envs in this folder."""

import numpy as np

from rollbench.actors.collector import Collector
from rollbench.bench import train
from rollbench.bench.experiment import Experiment
from rollbench.config.settings import Settings
from tests.end_to_end.habits.simulators import named

SMALL = {"backend": "serial", "actors": 1, "envs_per_actor": 2, "hidden": 8, "device": "cpu"}


def trained(env, **options):
    brief = {"batch_size": 64, "max_steps": 64, "eval_episodes": 4}
    return train(named(env) if env.isidentifier() else env, **SMALL | brief | options)


def score(env, **options):
    return trained(env, **options).evaluation.mean_return


def training_returns(result):
    """Return the mean episode return of each diagnostic record in which an episode ended."""
    records = (each.values for each in result.diagnostics)
    return [values["episode_return"] for values in records if "episode_return" in values]


def planned(env, **options):
    settings = {"env": named(env) if env.isidentifier() else env, "rollout_length": 12}
    return Experiment(Settings.parse(SMALL | settings | options), None).jobs[0]


def collected(env, **options):
    collector = Collector(planned(env, **options).collector, 0, np.random.SeedSequence(0))
    try:
        return collector.collect()
    finally:
        collector.close()
