"""The description of an env that the first look produces, from which actors build their envs."""

from dataclasses import dataclass
from typing import Literal

from gymnasium.vector import AutoresetMode

from rollbench.actors.envs.source import EnvSource
from rollbench.actors.envs.tensor_envs import TensorLibrary
from rollbench.core.data.spaces import Spaces
from rollbench.core.models.policy import PolicySpec

Vectorization = Literal["sync", "threads", "async", "native"]


@dataclass(frozen=True)
class Environment:
    """An env's source and properties: everything that is needed to build a batch of copies."""

    source: EnvSource
    vectorization: Vectorization
    spaces: Spaces
    agents: int | None = None  # the number of possible agents in a PettingZoo env or a game
    turn_based: bool = False  # whether those agents move one at a time
    cooperative: bool = False  # True if all players of a turn-based game get the same rewards
    # True if the actions are discrete and no action mask has been seen, so one may still appear.
    watches_for_masks: bool = False
    # True if a wrapper such as RecordEpisodeStatistics records each game's score.
    has_recorder: bool = False
    autoreset: AutoresetMode | None = None  # a vector env's mode; None if it is unknown
    fixed_envs: int | None = None  # the size of a vector env whose size cannot be chosen
    library: TensorLibrary | None = None  # that of a tensor simulator; None for any other env
    device: str | None = None  # the kind of device that a tensor simulator runs on
    # True if a tensor simulator is stepped directly, with no wrapper that works on NumPy arrays.
    is_bare: bool = False
    frames_per_sample: int = 1
    module: str = ""  # the module that defines the env's class
    files: tuple[str, ...] = ()  # the user's own source files that the env loaded
    warnings: tuple[str, ...] = ()
    close_error: str | None = None  # the error that close() raised in the first look
    # The spaces as the env declares them, before `spaces` was adjusted to a real observation.
    # Checkpoints that store no input scales were trained with these.
    declared_spaces: Spaces | None = None

    @property
    def width(self) -> int:
        """Return the largest number of samples that one step of one copy can produce."""
        return 1 if self.turn_based else self.agents or 1

    def acts_on_device(self, policy: PolicySpec) -> bool:
        """Return whether this policy can take a whole rollout on the simulator's device."""
        spaces = self.spaces
        is_plain = not spaces.nest and spaces.observations.parts[-1].kind != "info"
        # A torch network cannot be part of a JAX program.
        fits = not policy.memory and (self.library == "torch" or not policy.encoder)
        return self.is_bare and self.autoreset is AutoresetMode.SAME_STEP and is_plain and fits

    @property
    def may_reset_again(self) -> bool:
        """Whether a second reset is safe. A vector env's might also clear its curriculum."""
        return self.vectorization != "native" or self.library == "jax"

    @property
    def competitive(self) -> bool:
        return self.seats > 1 and not self.cooperative

    @property
    def seats(self) -> int:
        """Return the number of players in a turn-based game, or 1 for any other env."""
        return self.agents if self.agents and self.turn_based else 1
