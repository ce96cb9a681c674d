"""Refuses settings that this machine cannot run, before any process is started."""

import re
from itertools import pairwise

from rollbench.config.job import Job
from rollbench.config.settings import Settings
from rollbench.core.errors import BadInput
from rollbench.core.metrics.sizing import ACTOR_BYTES
from rollbench.results.common import Machine

_TORCH_BYTES = 100 * 2**20  # the least private memory that importing torch adds to a process


def check_address(address: str, backend: str = "ray") -> None:
    """Raise `BadInput` if --address is malformed, or is given with the serial backend."""
    if backend == "serial":
        raise BadInput("--address needs --backend ray")
    if not re.fullmatch(r"auto|[^/\s]+:\d+", address):
        raise BadInput(f"--address must be auto or HOST:PORT, not {address!r}")


def check_machine(settings: Settings, machine: Machine) -> None:
    """Raise `BadInput` if the machine lacks the GPU, the precision or the memory for the actors."""
    if settings.device == "cuda" and not machine.gpus:
        raise BadInput(
            "--device cuda needs an NVIDIA GPU, and none is visible (check nvidia-smi and "
            "CUDA_VISIBLE_DEVICES). Use --device cpu."
        )
    if settings.precision != "float32" and (settings.device == "cpu" or not machine.gpus):
        from rollbench.learner.compute.device import (  # imports torch
            check_precision,
            resolve_device,
        )

        check_precision(resolve_device("cpu"), settings.precision)
    actors, shards = max(settings.actors), settings.replay_shards
    if settings.backend == "ray" and (actors + shards - 1) * ACTOR_BYTES > machine.memory_bytes:
        others = f" and {shards} replay shards" * (shards > 1)
        raise BadInput(
            f"{actors:,} actors{others} of at least {ACTOR_BYTES // 2**20} MiB each do not fit "
            f"in {machine.memory_bytes / 2**30:.1f} GiB of memory. Measure fewer actors, and use "
            "--forecast to estimate the rate of more."
        )


def check_memory(job: Job, machine: Machine) -> None:
    """Raise `BadInput` if the networks, batches and rollouts cannot fit in memory together.

    The estimates are lower bounds. The message names the largest part.
    """
    s, policy = job.options, job.collector.policy
    observation = policy.spaces.observations.nbytes
    row = observation + 4 * (policy.spaces.actions.size + 2)
    mlp = sum(i * o for i, o in pairwise((policy.widths[0], *s.hidden)))
    # The learner's networks may share one encoder, so only the MLP counts once per network.
    learner = max(job.demand.weight_copies * mlp, 4 * policy.size)
    sizes = {
        "the networks (--hidden or --network)": 4 * (learner + policy.size),
        "a network in each actor (--inference central keeps only one)": _further_networks(job),
        "the batches (--batch-size)": (
            2 * job.demand.rows_per_update * row + 4 * s.batch_size * max(s.hidden)
        ),
        "the rollouts (--rollout-length with --envs-per-actor)": 2 * job.round_size * row,
    }
    if (needed := sum(sizes.values())) > machine.memory_bytes:
        largest = max(sizes, key=sizes.__getitem__)
        raise BadInput(
            f"with observations of {observation:,} bytes, this run needs over "
            f"{needed / 2**30:,.1f} GiB of memory, and this machine has "
            f"{machine.memory_bytes / 2**30:.1f} GiB. The largest part is "
            f"{sizes[largest] / 2**30:,.1f} GiB for {largest}."
        )


def _further_networks(job: Job) -> int:
    """Return the bytes that the actors' own networks take beyond the first one.

    A torch encoder also brings torch into each actor's process. Served actors hold neither.
    """
    if job.sizing.inference == "central":
        return 0
    policy = job.collector.policy
    imports_torch = policy.encoder is not None and job.sizing.backend == "ray"
    return (job.actors - 1) * (4 * policy.size + _TORCH_BYTES * imports_torch)
