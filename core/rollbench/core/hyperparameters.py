"""The small settings objects that the learner receives. `settings.py` documents the options."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class PPOSettings:
    batch_size: int
    minibatch_size: int  # divides batch_size
    epochs: int
    learning_rate: float
    anneal_updates: int  # the learning rate falls linearly to zero over this many; 0: constant
    gamma: float = 0.99
    gae_lambda: float = 0.95
    clip_range: float = 0.2
    entropy_coef: float = 0.0
    value_coef: float = 0.5
    max_grad_norm: float = 0.5
    normalize: bool = True  # running statistics of observations and returns


@dataclass(frozen=True)
class SACSettings:
    batch_size: int
    steps_per_update: int
    learning_rate: float
    gamma: float = 0.99
    tau: float = 0.005


@dataclass(frozen=True)
class Compute:
    """Where and how the learner computes. None of this changes the arithmetic, except `tf32`."""

    device: Literal["auto", "cpu", "cuda"] = "cpu"
    threads: int = 1
    tf32: bool = False
    cuda_graph: bool = True
