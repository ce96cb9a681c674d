"""Asks the product itself which algorithms fit, and which sweep to suggest."""

import json
import shlex
from contextlib import suppress
from typing import get_args

from rollbench.actors.envs.probe import Environment
from rollbench.config.job import Job, plan
from rollbench.config.settings import Settings
from rollbench.core.errors import BadInput
from rollbench.core.weights import Algo
from rollbench.replay.segment_table import SegmentTableSettings, outstanding_limit
from rollbench.replay.transitions import row_dtype, stores_once
from rollbench.results.checkup import Cost, Fit
from rollbench.results.common import Machine

ALGOS: tuple[Algo, ...] = get_args(Algo)

_MOSTLY = 0.5
_MOST_ACTORS = 16
_BATCH_SECONDS = 1.0  # the longest that one actor should take to collect a batch
_LEAST_BATCH = 64


def fit(settings: Settings, algo: Algo, environment: Environment, machine: Machine) -> Fit:
    usual = Settings.parse({"env": settings.env, "algo": algo})
    try:
        job = plan(usual, environment, 1, usual.envs_per_actor[0], machine.memory_bytes)
    except BadInput as error:
        return Fit(algo=algo, refusal=str(error))
    samples, each = _replay(job)
    return Fit(algo=algo, replay_samples=samples, replay_bytes=samples * each)


def next_command(settings: Settings, environment: Environment, cost: Cost, machine: Machine) -> str:
    """A PPO sweep that `plan` accepts, with batches small enough for a slow env to fill soon."""
    # An env that waits needs no core to do it on.
    most = _MOST_ACTORS if (cost.waiting or 0) > _MOSTLY else max(2, machine.usable_cores)
    actors = [2**power for power in range(_MOST_ACTORS.bit_length()) if 2**power <= most]
    words = ["rollbench", "sweep", settings.env]
    if settings.env_kwargs:
        words += ["--env-kwargs", json.dumps(settings.env_kwargs)]
    if settings.vectorization != "auto":
        words += ["--vectorization", settings.vectorization]
    words += ["--actors", ",".join(map(str, actors))]

    usual = Settings.parse({"env": settings.env})
    batch = usual.batch_size
    while batch > _LEAST_BATCH and batch * (cost.step or 0) / cost.envs > _BATCH_SECONDS:
        batch //= 2
    # A native env's step costs about the same with fewer copies, so they stay.
    counts = usual.envs_per_actor[:1] if cost.envs > 1 else (usual.envs_per_actor[0], 4, 2, 1)
    while batch <= usual.batch_size:
        smaller = Settings.parse({"env": settings.env, "batch_size": batch})
        for envs in counts:
            with suppress(BadInput):
                plan(smaller, environment, actors[-1], envs, machine.memory_bytes)
                words += ["--envs-per-actor", str(envs)] * (envs != usual.envs_per_actor[0])
                words += ["--batch-size", str(batch)] * (batch != usual.batch_size)
                return shlex.join(words)
        batch *= 2
    return shlex.join(words)


def _replay(job: Job) -> tuple[int, int]:
    """The most samples that the table holds, and the bytes of each."""
    table, spaces = job.table, job.collector.environment.spaces
    if isinstance(table, SegmentTableSettings):
        samples = outstanding_limit(table.batch_size, table.max_uses, table.max_lag)
        # A rollout keeps each observation once, where a transition's row may have the next one too.
        following = 0 if stores_once(spaces) else spaces.observations.nbytes
        return samples, row_dtype(spaces).itemsize - following
    return table.capacity, row_dtype(spaces).itemsize
