"""Refuses, before anything starts, what this machine cannot possibly run."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise

from rollbench.config.job import Job
from rollbench.config.settings import Settings
from rollbench.core.errors import BadInput, Hung
from rollbench.core.watchdog import Watchdog
from rollbench.results.common import Machine

_ACTOR_BYTES = 60 * 2**20  # the least that a Ray worker with NumPy and Gymnasium holds


@contextmanager
def first_look(settings: Settings) -> Iterator[None]:
    """Refuses an env whose constructor or reset hangs."""
    try:
        with Watchdog(settings.step_timeout) as watchdog, watchdog.building(1):
            yield
    except Hung as error:
        raise BadInput(f"cannot create {settings.env}: {error}") from None


def check_address(address: str, backend: str = "ray") -> None:
    if backend == "serial":
        raise BadInput("--address needs --backend ray")
    if not re.fullmatch(r"auto|[^/\s]+:\d+", address):
        raise BadInput(f"--address must be auto or HOST:PORT, not {address!r}")


def check_machine(settings: Settings, machine: Machine) -> None:
    if settings.device == "cuda" and not machine.gpus:
        raise BadInput(
            "--device cuda needs an NVIDIA GPU, and none is visible (check nvidia-smi and "
            "CUDA_VISIBLE_DEVICES). Use --device cpu."
        )
    actors = max(settings.actors)
    if settings.backend == "ray" and actors * _ACTOR_BYTES > machine.memory_bytes:
        raise BadInput(
            f"{actors:,} actors of at least {_ACTOR_BYTES // 2**20} MiB each do not fit in "
            f"{machine.memory_bytes / 2**30:.1f} GiB. Measure fewer, and use --forecast."
        )


def check_memory(job: Job, machine: Machine) -> None:
    """The sizes here are lower bounds."""
    s, spaces = job.options, job.collector.policy.spaces
    row = spaces.observations.nbytes + 4 * (spaces.actions.size + 2)
    rows = job.demand.rows_per_update
    # Weights, gradients and Adam's two moments, for at least two networks.
    weights = 2 * 4 * 4 * sum(i * o for i, o in pairwise(s.hidden))
    for option, size in (
        ("--hidden", weights),
        ("--batch-size", 2 * rows * row + 4 * s.batch_size * max(s.hidden)),
        ("--rollout-length with --envs-per-actor", 2 * job.round_size * row),
    ):
        if size > machine.memory_bytes:
            raise BadInput(
                f"this {option} needs over {size / 2**30:,.0f} GiB of memory, and there are "
                f"{machine.memory_bytes / 2**30:.1f}"
            )
