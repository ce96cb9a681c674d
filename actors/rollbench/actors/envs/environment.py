"""An env as the first look found it."""

from dataclasses import dataclass
from typing import Literal

from gymnasium.vector import AutoresetMode

from rollbench.actors.envs.source import EnvSource
from rollbench.core.data.spaces import Spaces

Vectorization = Literal["sync", "threads", "async", "native"]


@dataclass(frozen=True)
class Environment:
    """Everything needed to build a batch of envs."""

    source: EnvSource
    vectorization: Vectorization
    spaces: Spaces
    agents: int | None = None  # that may take part in a copy of a PettingZoo env
    turn_based: bool = False  # whether those agents move one at a time
    cooperative: bool = False  # whether the players of a turn-based game are all paid alike
    # Whether the actions could be masked and no mask has been seen, so that one may yet come.
    watches_for_masks: bool = False
    has_recorder: bool = False  # of each game's own score, such as RecordEpisodeStatistics
    autoreset: AutoresetMode | None = None  # of a vector env; None if it could not be found
    fixed_envs: int | None = None  # the size of a vector env that takes no number
    frames_per_sample: int = 1
    module: str = ""  # that defines its class
    files: tuple[str, ...] = ()  # the user's own modules that it loaded
    warnings: tuple[str, ...] = ()
    close_error: str | None = None  # what its close() raised in the first look
    # What `spaces` would be, had no observation been seen. Checkpoints without scales mean this.
    declared_spaces: Spaces | None = None

    @property
    def width(self) -> int:
        """The samples that a step of one copy can give."""
        return 1 if self.turn_based else self.agents or 1

    @property
    def competitive(self) -> bool:
        return self.seats > 1 and not self.cooperative

    @property
    def seats(self) -> int:
        """The players who take turns in one copy. It is 1 unless the env is turn-based."""
        return self.agents if self.agents and self.turn_based else 1
