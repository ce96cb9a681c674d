"""Determines which algorithms can train on an env, and suggests a sweep command for it."""

import json
import shlex
from contextlib import suppress

from rollbench.actors.envs.environment import Environment
from rollbench.config.planning import plan
from rollbench.config.secret_settings import hidden_settings
from rollbench.config.settings import Settings
from rollbench.core.errors import BadInput
from rollbench.results.checkup import Checkup, Fit
from rollbench.results.common import Machine

_WAITING_SHARE = 0.5  # an env that waits for more than this share of its time needs little CPU
_MOST_ACTORS = 16
_BATCH_SECONDS = 1.0  # the longest that one actor should take to collect a batch
_LEAST_BATCH = 64


def fit(settings: Settings, algo: str, environment: Environment, machine: Machine) -> Fit:
    """Return the replay size that `algo` would need for this env, or the reason it cannot run."""
    envs = settings.envs_per_actor[0]
    usual = Settings.parse({"env": settings.env, "algo": algo, "actors": 1, "envs_per_actor": envs})
    try:
        job = plan(usual, environment, machine.memory_bytes)
    except BadInput as error:
        return Fit(algo=algo, refusal=str(error))
    samples, each = job.demand.capacity, job.algorithm.table.sample_bytes(environment.spaces)
    return Fit(algo=algo, replay_samples=samples, replay_bytes=samples * each)


def next_command(
    settings: Settings, environment: Environment, checkup: Checkup, machine: Machine
) -> str:
    """Return a valid `rollbench sweep` command line for this env, using PPO.

    For a slow env, the command has a smaller batch size, so that a batch fills in about a second.
    For a slow network it has a --budget, and the sweep chooses the batch size.
    """
    cost, usual = checkup.cost, Settings.parse({"env": settings.env})
    # An env that mostly waits uses little CPU, so it can have more actors than there are cores.
    most = _MOST_ACTORS if (cost.waiting or 0) > _WAITING_SHARE else max(2, machine.usable_cores)
    actors = [2**power for power in range(_MOST_ACTORS.bit_length()) if 2**power <= most]
    words = ["rollbench", "sweep", settings.env]
    shown = hidden_settings(dict(settings))
    if settings.env_kwargs:
        words += ["--env-kwargs", json.dumps(shown["env_kwargs"])]
    if settings.vectorization != "auto":
        words += ["--vectorization", settings.vectorization]
    if settings.autoreset != "auto":
        words += ["--autoreset", settings.autoreset]
    words += [word for wrapper in shown["wrapper"] for word in ("--wrapper", wrapper)]
    if settings.env_device != "auto":
        words += ["--env-device", settings.env_device]
    if settings.network:
        words += ["--network", settings.network]
    if environment.library:  # a sweep chooses the sizes for a tensor simulator
        return shlex.join(words)
    words += ["--actors", ",".join(map(str, actors))]
    if checkup.network and usual.batch_size > _BATCH_SECONDS * checkup.network.samples_per_second:
        return shlex.join([*words, "--budget", "120"])

    batch = usual.batch_size
    while batch > _LEAST_BATCH and batch > _BATCH_SECONDS * (cost.samples_per_second or batch):
        batch //= 2
    # A vector env's step costs about the same with fewer copies, so its count is not reduced.
    given = settings.envs_per_actor[0]
    counts = [given, *(envs for envs in (4, 2, 1) if cost.envs == 1 and envs < given)]
    while batch <= usual.batch_size:
        smaller = {"env": settings.env, "batch_size": batch, "actors": actors[-1]}
        for envs in counts:
            with suppress(BadInput):
                plan(
                    Settings.parse(smaller | {"envs_per_actor": envs}),
                    environment,
                    machine.memory_bytes,
                )
                words += ["--envs-per-actor", str(envs)] * (envs != usual.envs_per_actor[0])
                words += ["--batch-size", str(batch)] * (batch != usual.batch_size)
                return shlex.join(words)
        batch *= 2
    return shlex.join(words)
