"""Times a user's network beside the env, and names the stage that is likely to limit a run."""

import time
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from rollbench.actors.envs.environment import Environment
from rollbench.actors.inference.batching import seconds_per_call
from rollbench.actors.policies.own_network import OwnNetwork
from rollbench.config.job import Job
from rollbench.config.planning import learner_threads, plan
from rollbench.config.settings import Settings
from rollbench.core.data.batches import SegmentBatch
from rollbench.core.data.rollout import Rollout
from rollbench.core.models.policy import PolicySpec
from rollbench.results.checkup import Cost, NetworkCost
from rollbench.results.common import Machine

_MOST_TIMED_ROWS, _FEWEST_TRAINED_ROWS = 64, 16
_FORWARD_SECONDS = 0.2  # A timed update has about as many rows as can be inferred in this time.
_PASSES_PER_EPOCH = 3  # A forward and a backward pass cost about three forward ones.


def time_network(
    settings: Settings, environment: Environment, cost: Cost, machine: Machine
) -> NetworkCost:
    """Time PPO's inference and update with the network. Raises `BadInput` if it does not fit."""
    threads = learner_threads(settings.overridden({"actors": 2}), machine.usable_cores)
    alone = {"actors": 1, "inference": "actor", "learner_threads": threads, "rollout_length": 1}
    job = plan(settings.overridden(alone), environment, machine.memory_bytes)
    spec, rows = job.collector.policy, min(job.collector.columns, _MOST_TIMED_ROWS)
    with threadpool_limits(1, user_api="blas"):
        inference = seconds_per_call(OwnNetwork(spec, rows), spec, rows) / rows
    learning, device = _learning_seconds(job, int(_FORWARD_SECONDS / inference))
    assert cost.samples_per_second
    env = 1 / cost.samples_per_second
    # Actors can be added until they fill the cores that the learner leaves. A wait needs no core.
    computing = env * (1 - (cost.waiting or 0))
    acting = (computing + inference) / max(1, machine.usable_cores - threads)
    return NetworkCost(
        parameters=spec.size,
        env=env,
        inference=inference,
        learning=learning,
        device=device,
        limit="learner" if learning > acting else "inference" if inference > computing else "env",
        samples_per_second=1 / max(learning, acting),
    )


def _learning_seconds(job: Job, most_rows: int) -> tuple[float, str]:
    """Return the learner's seconds per sample, from one epoch on one minibatch, and its device."""
    from rollbench.bench.micro.on_device import TINY_LEARNING_RATE, Updates  # imports torch

    minibatch = dict(job.options)["minibatch_size"]
    rows = min(minibatch, max(_FEWEST_TRAINED_ROWS, most_rows))
    small = {"batch_size": rows, "minibatch_size": rows, "learning_rate": TINY_LEARNING_RATE}
    options = job.options.model_copy(update=small | {"epochs": 1})
    work = Updates(replace(job, options=options), _blank_batch(job.collector.policy, rows))
    timings = []
    for _ in range(3):
        began = time.perf_counter()
        work.call()
        timings.append(time.perf_counter() - began)
    # An update evaluates its batch once, however many epochs follow.
    epochs = (1 + _PASSES_PER_EPOCH * job.demand.passes) / (1 + _PASSES_PER_EPOCH)
    return min(timings) / rows * epochs, work.learner.report().device


def _blank_batch(spec: PolicySpec, rows: int) -> SegmentBatch:
    space, actions = spec.spaces.observations, spec.spaces.actions
    obs, ones = np.zeros((rows + 1, *space.shape), space.dtype), np.ones(rows, np.float32)
    taken = np.zeros((rows, len(actions.counts) or actions.size), np.int64)
    last = np.arange(rows) == rows - 1
    rollout = Rollout(obs[:-1], taken, ones, last, last, obs[-1:], {"log_probs": -ones})
    return SegmentBatch(rollout, ones)
