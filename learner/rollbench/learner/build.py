"""Putting a learner together."""

import numpy as np
import torch

from rollbench.core.hyperparameters import Compute, PPOSettings, SACSettings
from rollbench.core.weights import PolicySpec
from rollbench.learner.cpu_executor import CPUExecutor
from rollbench.learner.device import resolve_device
from rollbench.learner.interface import Learner
from rollbench.learner.pipeline import Pipeline
from rollbench.learner.ppo import PPO
from rollbench.learner.ppo_plain import PlainPPO
from rollbench.learner.sac import SAC
from rollbench.learner.sac_plain import PlainSAC
from rollbench.learner.update import Update


def build_learner(
    spec: PolicySpec, settings: PPOSettings | SACSettings, compute: Compute, seed: int
) -> Learner:
    """A learner that is warm, yet untrained."""
    device = resolve_device(compute.device)
    torch.set_num_threads(compute.threads)
    rng = np.random.default_rng(seed)
    update: Update
    if isinstance(settings, PPOSettings):
        update = PPO(spec, settings, device, rng, PlainPPO)
    else:
        update = SAC(spec, settings, device, rng, PlainSAC)
    return Pipeline(update, CPUExecutor(update, compute.threads), spec.size, rng)
