"""A policy's weights as one flat array, and the layout that learner and actors agree on."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np

from rollbench.core.network_source import NetworkSource
from rollbench.core.spaces import BoxActions, DiscreteActions, Floats, Spaces

Algo = Literal["ppo", "sac"]
Head = Literal["categorical", "gaussian", "squashed"]

OBS_CLIP = 10.0
"""PPO's networks see `clip((obs − shift) × scale, ±OBS_CLIP)`. SAC's see it unclipped."""
LOG_STD_MIN, LOG_STD_MAX = -20.0, 2.0
"""The squashed head clamps its log standard deviation to this range."""


@dataclass(frozen=True)
class Weights:
    """`version` counts the learner's finished updates. `flat` is laid out by `PolicySpec`."""

    version: int
    flat: Floats


@dataclass(frozen=True)
class PolicyArrays:
    """Views into a flat array. A layer computes `x @ weight + bias`."""

    shift: Floats  # [features]
    scale: Floats  # [features]
    encoder: Floats  # its trained tensors and then its constants, flat; empty without one
    layers: list[tuple[Floats, Floats]]  # weight [inputs, outputs], bias [outputs]
    log_std: Floats  # [actions] under the gaussian head, otherwise empty


@dataclass(frozen=True)
class EncoderSpec:
    """A torch module from observations to features, as `check_encoder` measured it."""

    size: int  # the numbers that it adds to the weights
    features: int
    source: NetworkSource | None = None  # None: the built-in CNN


@dataclass(frozen=True)
class PolicySpec:
    """The built-in MLP (tanh layers for PPO, ReLU layers for SAC), or an encoder and one layer.

    The last layer gives logits (categorical), means (gaussian), or means followed by log
    standard deviations (squashed, whose action is the tanh of a Gaussian draw).
    """

    algo: Algo
    spaces: Spaces
    hidden: tuple[int, ...]
    encoder: EncoderSpec | None = None

    @property
    def head(self) -> Head:
        if not isinstance(self.spaces.actions, BoxActions):
            return "categorical"
        return "gaussian" if self.algo == "ppo" else "squashed"

    @property
    def choices(self) -> tuple[int, ...]:
        """The options of each choice, for a categorical head with several choices or a mask."""
        actions = self.spaces.actions
        simple = isinstance(actions, DiscreteActions) and not self.spaces.masked
        return () if simple or isinstance(actions, BoxActions) else actions.counts

    @property
    def widths(self) -> tuple[int, ...]:
        outputs = self.spaces.actions.size * (2 if self.head == "squashed" else 1)
        if self.encoder:
            return (self.encoder.features, outputs)
        return (self.spaces.observations.features, *self.hidden, outputs)

    @property
    def size(self) -> int:
        """The length of `Weights.flat`."""
        return sum(self._lengths())

    @property
    def summary(self) -> str:
        """In words, all that decides whether one run's parameters fit another's."""
        # Checkpoints store this text and are matched by it, so its words cannot change.
        encoder = f" after a torso of {self.encoder.size:,} numbers" if self.encoder else ""
        return f"{self.algo.upper()} with a {self.head} policy of widths {self.widths}{encoder}"

    def unpack(self, flat: Floats) -> PolicyArrays:
        shift, scale, encoder, *rest, log_std = np.split(flat, np.cumsum(self._lengths())[:-1])
        layers = [(w.reshape(-1, len(b)), b) for w, b in zip(rest[::2], rest[1::2], strict=True)]
        return PolicyArrays(shift, scale, encoder, layers, log_std)

    def _lengths(self) -> list[int]:
        features, encoder = (
            self.spaces.observations.features,
            self.encoder.size if self.encoder else 0,
        )
        layers = [n for i, o in pairwise(self.widths) for n in (i * o, o)]
        log_std = self.spaces.actions.size if self.head == "gaussian" else 0
        return [features, features, encoder, *layers, log_std]
