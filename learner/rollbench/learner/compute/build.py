"""Builds a learner for a built-in algorithm, with the kernels and executor for its device."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from rollbench.core.metrics.device import Compute
from rollbench.core.models.policy import PolicySpec
from rollbench.core.options.learning import AlgorithmOptions
from rollbench.learner.compute.cpu_executor import CPUExecutor
from rollbench.learner.compute.cpu_kernels import CPUKernels
from rollbench.learner.compute.cuda_executor import CUDAExecutor
from rollbench.learner.compute.device import check_precision, resolve_device
from rollbench.learner.compute.kernels import Kernels
from rollbench.learner.compute.pipeline import Executor, PipelinedLearner
from rollbench.learner.compute.update import Update
from rollbench.learner.interface import Learner

# Builds an algorithm's update. With None for the kernels, the update uses only plain torch, and is
# the reference that tests compare the fast path with.
BuildUpdate = Callable[[PolicySpec, Any, torch.device, np.random.Generator, Kernels | None], Update]


def build_learner(
    build_update: BuildUpdate,
    spec: PolicySpec,
    options: AlgorithmOptions,
    compute: Compute,
    seed: int,
    plain: bool = False,
) -> Learner:
    """Build an untrained learner that has already compiled its code and allocated its buffers.

    With `plain`, the learner uses the plain torch reference implementation, not the fast path.
    """
    device = resolve_device(compute.device)
    check_precision(device, compute.precision)
    rng = np.random.default_rng(seed)
    kernels, torch_threads = None if plain else Kernels(compute.precision), compute.threads
    if device.type == "cpu" and not plain:
        # An encoder is one network with large layers, so torch gets all the threads.
        kernels = CPUKernels(1 if spec.encoder else compute.threads, compute.precision)
        torch_threads = compute.threads if spec.encoder else kernels.torch_threads
    torch.set_num_threads(torch_threads)
    update = build_update(spec, options, device, rng, kernels)
    executor: Executor
    if device.type == "cpu":
        executor = CPUExecutor(update, compute, compiled=not plain)
    else:
        executor = CUDAExecutor(update, compute)
    return PipelinedLearner(update, executor, spec, rng)
