"""Decides whether a run's inference happens in each actor or centrally, and on how many threads."""

import warnings
from functools import cache
from typing import TYPE_CHECKING, Literal

from rollbench.actors.inference.batching import seconds_per_call
from rollbench.actors.policies.own_network import OwnNetwork
from rollbench.config.settings import Settings
from rollbench.core.linux import IS_LINUX, require_linux
from rollbench.core.metrics.device import Compute
from rollbench.core.models.policy import PolicySpec

if TYPE_CHECKING:  # `plan` imports this module, and must not need Gymnasium.
    from rollbench.config.job import Job

ROUND_TRIP_SECONDS = 60e-6
"""The CPU time that one request to the inference server adds, in the actor and the server."""

_GPU_CALL_SECONDS = 400e-6  # assumed for copying a batch to a GPU, running a graph and copying back
# Central inference must time this many times as fast to be worth a process. The margin is small,
# because the timing leaves out a further gain: one process loads the weights, and not every actor.
_CLEARLY_FASTER = 1.15
_MOST_THREADS = 16
_MOST_TIMED_ROWS = 256  # the time of a larger batch is taken to grow in proportion


def inference_threads(settings: Settings, cores: float, learner_threads: int) -> int:
    """Return the CPU threads of central inference, which are the same at every point of a sweep.

    Unless the user gave a count, they are the cores that the learner and the actors leave free.
    Actors that do no inference are allowed at most half of the cores, and a lone one needs none.
    """
    actors = max(settings.actors)
    for_actors = 0 if actors == 1 else min(actors, int(cores) // 2)
    free = int(cores) - learner_threads - for_actors
    return settings.inference_threads or max(1, min(_MOST_THREADS, free))


def choose_inference(
    settings: Settings, spec: PolicySpec, rows: int, cores: float, gpu: bool, attached: bool
) -> Literal["actor", "central"]:
    """Resolve `--inference auto` for the largest actor count, by timing the network.

    `rows` is the size of one actor's batch, and `gpu` says whether the learner will have one. The
    two modes are compared by the time that they take to serve one step of every actor.
    """
    if settings.inference == "central" and settings.backend == "ray":
        require_linux("--inference central")
    if settings.inference != "auto":
        return settings.inference
    # A serial run must repeat bit for bit, so its arithmetic cannot depend on a timing. On a
    # cluster each actor has a CPU to itself, and a timing on the driver's host says little.
    if settings.backend == "serial" or (attached and not gpu) or not IS_LINUX:
        return "actor"
    own = _seconds(spec, rows, threads=None)
    if own < 2 * ROUND_TRIP_SECONDS:
        return "actor"
    if gpu and (attached or _torch_finds_gpu()):
        return "central" if own > _CLEARLY_FASTER * _GPU_CALL_SECONDS else "actor"
    actors = max(settings.actors)
    in_actors = own * max(1.0, actors / cores)
    central = _seconds(spec, actors * rows, settings.inference_threads or 1)
    central += actors * ROUND_TRIP_SECONDS / 2 if actors > 1 else 0.0
    return "central" if in_actors > _CLEARLY_FASTER * central else "actor"


def call_share(job: "Job") -> float | None:
    """Time the share of an actor's inference that does not grow with its envs. See `Sizing`."""
    environment, sizing = job.collector.environment, job.sizing
    if environment.fixed_envs or environment.library or sizing.backend == "serial":
        return None
    if sizing.inference != "actor":
        return None
    own, wider = (_seconds(job.collector.policy, n * sizing.columns, None) for n in (1, 4))
    return min(1.0, max(0.0, (4 * own - wider) / (3 * own)))


def _torch_finds_gpu() -> bool:
    """Return false for a GPU that torch cannot use, as with a driver that is too old."""
    import torch

    with warnings.catch_warnings(action="ignore"):  # the learner reports the cause
        return torch.cuda.is_available()


@cache  # a search or a sweep's variants ask about the same network again
def _seconds(spec: PolicySpec, rows: int, threads: int | None) -> float:
    """Time one call on the CPU: as an actor makes it, or as the server does on so many threads."""
    timed = min(rows, _MOST_TIMED_ROWS)
    if threads is None:
        return seconds_per_call(OwnNetwork(spec, timed), spec, timed) * rows / timed
    import torch

    from rollbench.actors.inference.torch_network import TorchNetwork

    network = TorchNetwork(spec, torch.device("cpu"), Compute("cpu", threads))
    return seconds_per_call(network, spec, timed) * rows / timed
