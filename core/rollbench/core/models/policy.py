"""The interface of a policy that acts in envs, and the layout of its flat array of weights."""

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
"""The bound on normalised observations, which are `clip((obs − shift) × scale, ±OBS_CLIP)`."""


class Place(NamedTuple):
    """An actor's position among a run's actors, so that each actor can explore differently."""

    slot: int = 0
    actors: int = 1


ALONE = Place()


Acting = Literal["greedy", "sampled"]
"""Whether a policy takes its most likely action, or samples one as it does in training."""


class Player(Protocol):
    """An object that chooses actions for a batch of envs."""

    def act(
        self, observations: Array, episode_starts: Bools, step: int, seats: Ints | None = None
    ) -> Array:
        """Return a new array of actions, in the env's own units, for one step of a rollout.

        In a turn-based game, `seats` says whose turn it is in each env.
        """

    def take_back(self, envs: Bools) -> None:
        """Undo the latest `act` for these envs, which were busy and never received its actions."""


class Policy(Player, Protocol):
    """A policy that acts for a batch of envs, one rollout at a time, and keeps its own state."""

    version: int  # the version of the loaded weights

    def load(self, weights: Weights) -> None: ...

    def begin_rollout(self, rng: np.random.Generator) -> None:
        """Sample the exploration noise for the next rollout.

        A policy acts greedily if this is never called.
        """

    def columns(self, steps: int) -> dict[str, Array]:
        """Return what the policy recorded during the rollout, as `[steps, envs, ...]` arrays.

        The result has "actions", in their stored form, and any extras such as log-probabilities.
        """


class BatchNetwork(Protocol):
    """Computes a policy's network for a batch of observations, wherever that network runs."""

    version: int  # the version of the weights that served the latest call
    log_std: Floats  # the log standard deviations in those weights, for a Gaussian policy

    def load(self, weights: Weights) -> None: ...

    def __call__(self, observations: Array, states: Floats | None) -> tuple[Floats, Floats | None]:
        """Return the outputs and any next hidden states. Both are valid until the next call."""


class PrefetchingNetwork(BatchNetwork, Protocol):
    """A network in another process, which can work on a batch while the caller does other work."""

    def prefetch(self, observations: Array, states: Floats | None) -> None:
        """Begin on the inputs of the next call, without waiting for the outputs."""

    def close(self) -> None:
        """Discard any prefetch. The network can still be called afterwards."""


class NetworkSource(Protocol):
    """Supplies the networks of an actor that does not run its own copies."""

    waits: int  # grows while a network waits for another process, which shows that no env hangs
    prefetches: bool  # whether its networks are `PrefetchingNetwork`s

    def __call__(self, spec: "PolicySpec", rows: int) -> BatchNetwork: ...


@dataclass(frozen=True)
class PolicyArrays:
    """Named views into a policy's flat weights. Each layer computes `x @ weight + bias`."""

    shift: Floats  # [features]
    scale: Floats  # [features]
    encoder: Floats  # the encoder's trainable and then constant tensors, flat; may be empty
    layers: list[tuple[Floats, Floats]]  # weight [inputs, outputs], bias [outputs]
    log_std: Floats  # [actions] under the gaussian head, otherwise empty
    # The error from rounding `shift` to float32, [features]. It is empty unless observations need
    # float64 precision.
    shift_remainder: Floats

    def full_shift(self) -> Array:
        """Return the shift that centres observations, in float64 if they need that precision."""
        if len(self.shift_remainder):
            return np.add(self.shift, self.shift_remainder, dtype=np.float64)
        return self.shift


@dataclass(frozen=True)
class EncoderSpec:
    """The source and sizes of an encoder, which is a torch module from observations to features."""

    size: int  # the number of values that the encoder adds to the flat weights
    features: int
    source: UserCode | None = None  # None: the built-in CNN
    eval_mode: bool = False  # true for a module with Dropout or BatchNorm, which runs in eval mode


@dataclass(frozen=True)
class PolicySpec(ABC):
    """The architecture of a policy network: the built-in MLP, or an encoder and one linear layer.

    Each subclass defines how the network's outputs become actions.
    """

    spaces: Spaces
    hidden: tuple[int, ...]
    encoder: EncoderSpec | None = None
    # The recurrent cell, which comes before the last layer.
    memory: RecurrentCell | None = field(default=None, kw_only=True)
    # Whether observations are normalised by running statistics.
    normalizes: bool = field(default=False, kw_only=True)
    # Players in a turn-based game; each has its own hidden state.
    seats: int = field(default=1, kw_only=True)

    algo: ClassVar[str]  # the name of the algorithm, as policy files record it
    activation: ClassVar[Literal["relu", "tanh"]] = "relu"
    stochastic: ClassVar[bool] = True  # whether it learns a distribution to sample actions from
    squashes: ClassVar[bool] = False  # whether an action is the tanh of an output

    @classmethod
    def of(cls, options: Any, spaces: Spaces, encoder: EncoderSpec | None) -> Self:
        return cls(spaces, options.hidden, encoder, normalizes=options.normalize)

    @staticmethod
    def unsuited(spaces: Spaces, env: str) -> str | None:
        """Return why this kind of policy cannot act in the env, or None if it can.

        The text completes a sentence that starts with the algorithm's name.
        """
        return None

    @abstractmethod
    def build(
        self, steps: int, envs: int, place: Place = ALONE, network: BatchNetwork | None = None
    ) -> Policy:
        """Build a policy for rollouts of this size, on `network` or else on a copy of its own."""

    @abstractmethod
    def sample(self, xp: Any, outputs: Any, noise: Any) -> Any:
        """Return a batch's actions in their stored form, given one step of the policy's noise.

        The arrays belong to `xp`, which is NumPy, `jax.numpy` or torch.
        """

    @property
    @abstractmethod
    def head(self) -> str:
        """The name of the policy's action distribution."""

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
        """The number of log standard deviations that are parameters, not network outputs."""
        return 0

    @property
    def widths(self) -> tuple[int, ...]:
        if self.encoder:
            return (self.encoder.features, self.outputs)
        return (self.spaces.observations.features, *self.hidden, self.outputs)

    @property
    def layers(self) -> list[tuple[int, int]]:
        """The input and output width of each linear layer.

        A recurrent cell counts as two layers: one on its input, and one on its previous output.
        """
        *hidden, last = pairwise(self.widths)
        if (memory := self.memory) is None:
            return [*hidden, last]
        cell = (last[0], memory.gates), (memory.width, memory.gates)
        return [*hidden, *cell, (memory.width, last[1])]

    @property
    def size(self) -> int:
        """The total number of values in the policy's flat array of weights."""
        return sum(self._lengths())

    @property
    def summary(self) -> str:
        """A description of the architecture, used to check that a checkpoint fits this policy."""
        # Checkpoints store this text and are compared by it, so its wording must not change.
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
