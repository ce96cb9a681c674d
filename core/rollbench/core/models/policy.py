"""How actors act: the policy's interface, and the layout of the weights that it is given."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, ClassVar, Literal, NamedTuple, Protocol, Self

import numpy as np

from rollbench.core.data.rollout import Bools, Ints
from rollbench.core.data.spaces import Array, Floats, Spaces, is_wide
from rollbench.core.data.weights import Weights
from rollbench.core.models.recurrent_cell import RecurrentCell
from rollbench.core.user_code.loading import UserCode

OBS_CLIP = 10.0
"""A policy that `clips` sees `clip((obs − shift) × scale, ±OBS_CLIP)`."""


class Place(NamedTuple):
    """Which of a run's actors a policy acts for."""

    slot: int = 0
    actors: int = 1


ALONE = Place()


Acting = Literal["greedy", "sampled"]
"""Whether a policy takes its most likely action, or draws one as it does in training."""


class Player(Protocol):
    """Chooses the actions of a batch of envs."""

    def act(
        self, observations: Array, episode_starts: Bools, step: int, seats: Ints | None = None
    ) -> Array:
        """A new array of actions, in the env's own units, for this step of the rollout.

        In a turn-based game, `seats` says whose turn it is in each env.
        """

    def take_back(self, envs: Bools) -> None:
        """These envs were still stepping, and were not given the latest actions."""


class Policy(Player, Protocol):
    """Acts for a batch of envs, one rollout at a time. It owns any state that it needs."""

    version: int  # of its weights

    def load(self, weights: Weights) -> None: ...

    def begin_rollout(self, rng: np.random.Generator) -> None:
        """Draw the rollout's noise. A policy that is never asked to acts greedily."""

    def columns(self, steps: int) -> dict[str, Array]:
        """`[steps, envs, ...]` each: the "actions" as they are stored, and any extra columns."""


@dataclass(frozen=True)
class PolicyArrays:
    """Views into a flat array. A layer computes `x @ weight + bias`."""

    shift: Floats  # [features]
    scale: Floats  # [features]
    encoder: Floats  # its trained tensors and then its constants, flat; empty without one
    layers: list[tuple[Floats, Floats]]  # weight [inputs, outputs], bias [outputs]
    log_std: Floats  # [actions] under the gaussian head, otherwise empty
    # What float32 has rounded off `shift`, [features]. It is empty unless observations are wide.
    shift_remainder: Floats

    def full_shift(self) -> Array:
        """In float64 if it has a remainder."""
        if len(self.shift_remainder):
            return np.add(self.shift, self.shift_remainder, dtype=np.float64)
        return self.shift


@dataclass(frozen=True)
class EncoderSpec:
    """A torch module from observations to features, as `check_encoder` measured it."""

    size: int  # the numbers that it adds to the weights
    features: int
    source: UserCode | None = None  # None: the built-in CNN
    eval_mode: bool = False  # for one that has Dropout or BatchNorm


@dataclass(frozen=True)
class PolicySpec(ABC):
    """The built-in MLP, or an encoder and one layer. A subclass says how its outputs are used."""

    spaces: Spaces
    hidden: tuple[int, ...]
    encoder: EncoderSpec | None = None
    memory: RecurrentCell | None = field(default=None, kw_only=True)  # before the last layer
    normalizes: bool = field(default=False, kw_only=True)  # observations, by running statistics
    seats: int = field(default=1, kw_only=True)  # of a turn-based game; each has its own memory

    algo: ClassVar[str]  # the algorithm that defines it, as policy files name it
    activation: ClassVar[Literal["relu", "tanh"]] = "relu"
    stochastic: ClassVar[bool] = (
        True  # whether it learns a distribution that actions are drawn from
    )
    squashes: ClassVar[bool] = False  # whether an action is the tanh of an output

    @classmethod
    def of(cls, options: Any, spaces: Spaces, encoder: EncoderSpec | None) -> Self:
        return cls(spaces, options.hidden, encoder, normalizes=options.normalize)

    @staticmethod
    def unsuited(spaces: Spaces, env: str) -> str | None:
        """Why it cannot act in this env, as a sentence without its subject."""
        return None

    @abstractmethod
    def build(self, steps: int, envs: int, place: Place = ALONE) -> Policy: ...

    @property
    @abstractmethod
    def head(self) -> str:
        """The name of its distribution of actions."""

    @property
    def clips(self) -> bool:
        return self.normalizes

    @property
    def shift_remainders(self) -> int:
        observations = self.spaces.observations
        return observations.features if is_wide(observations) else 0

    @property
    def outputs(self) -> int:
        return self.spaces.actions.size

    @property
    def log_stds(self) -> int:
        """How many log standard deviations it learns apart from the network."""
        return 0

    @property
    def widths(self) -> tuple[int, ...]:
        if self.encoder:
            return (self.encoder.features, self.outputs)
        return (self.spaces.observations.features, *self.hidden, self.outputs)

    @property
    def layers(self) -> list[tuple[int, int]]:
        """Each one's inputs and outputs. A memory has two: on its input, and on its own output."""
        *hidden, last = pairwise(self.widths)
        if (memory := self.memory) is None:
            return [*hidden, last]
        cell = (last[0], memory.gates), (memory.width, memory.gates)
        return [*hidden, *cell, (memory.width, last[1])]

    @property
    def size(self) -> int:
        """The length of `Weights.flat`."""
        return sum(self._lengths())

    @property
    def summary(self) -> str:
        """In words, all that decides whether one run's parameters fit another's."""
        # Checkpoints store this text and are matched by it, so its words cannot change.
        encoder = f" after a torso of {self.encoder.size:,} numbers" if self.encoder else ""
        policy = f"{self.algo.upper()} with a {self.head} policy of widths {self.widths}{encoder}"
        memory = self.memory
        return f"{policy}, and {memory.width} {memory.cell.upper()} units" if memory else policy

    def unpack(self, flat: Floats) -> PolicyArrays:
        pieces = np.split(flat, np.cumsum(self._lengths())[:-1])
        shift, scale, encoder, *rest, log_std, remainder = pieces
        layers = [(w.reshape(-1, len(b)), b) for w, b in zip(rest[::2], rest[1::2], strict=True)]
        return PolicyArrays(shift, scale, encoder, layers, log_std, remainder)

    def _lengths(self) -> list[int]:
        features = self.spaces.observations.features
        encoder = self.encoder.size if self.encoder else 0
        layers = [n for i, o in self.layers for n in (i * o, o)]
        return [features, features, encoder, *layers, self.log_stds, self.shift_remainders]
