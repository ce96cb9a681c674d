"""Putting a learner together."""

from functools import partial

import numpy as np
import torch

from rollbench.core.hyperparameters import Compute, PPOSettings, SACSettings
from rollbench.core.weights import PolicySpec
from rollbench.learner.engine.cpu_executor import CPUExecutor
from rollbench.learner.engine.cpu_kernels import CPUKernels
from rollbench.learner.engine.cuda_executor import CUDAExecutor
from rollbench.learner.engine.device import cpu_reason, resolve_device
from rollbench.learner.engine.kernels import Kernels
from rollbench.learner.engine.pipeline import Executor, Pipeline
from rollbench.learner.interface import Learner
from rollbench.learner.ppo.fast import FastPPO
from rollbench.learner.ppo.plain import PlainPPO
from rollbench.learner.ppo.update import PPO
from rollbench.learner.sac.fast import FastSAC
from rollbench.learner.sac.plain import PlainSAC
from rollbench.learner.sac.update import SAC


def build_learner(
    spec: PolicySpec,
    settings: PPOSettings | SACSettings,
    compute: Compute,
    seed: int,
    plain: bool = False,
) -> Learner:
    """A learner that is warm, yet untrained. `plain` takes its gradients from autograd."""
    plain = plain or spec.encoder is not None  # only an MLP's derivatives are written out
    device = resolve_device(compute.device)
    rng = np.random.default_rng(seed)
    kernels, torch_threads = None if plain else Kernels(), compute.threads
    if device.type == "cpu" and not plain:
        kernels = CPUKernels(compute.threads)
        torch_threads = kernels.torch_threads
    torch.set_num_threads(torch_threads)
    update = build_update(spec, settings, device, rng, kernels)
    executor: Executor
    if device.type == "cpu":
        executor = CPUExecutor(update, compute.threads, cpu_reason(compute.device))
    else:
        executor = CUDAExecutor(update, compute)
    return Pipeline(update, executor, spec, rng)


def build_update(
    spec: PolicySpec,
    settings: PPOSettings | SACSettings,
    device: torch.device,
    rng: np.random.Generator,
    kernels: Kernels | None,
) -> PPO | SAC:
    """The fast version on these kernels, or the plain one without any."""
    if isinstance(settings, PPOSettings):
        ppo_steps = partial(FastPPO, kernels=kernels) if kernels else PlainPPO
        return PPO(spec, settings, device, rng, ppo_steps)
    sac_steps = partial(FastSAC, kernels=kernels) if kernels else PlainSAC
    return SAC(spec, settings, device, rng, sac_steps)
