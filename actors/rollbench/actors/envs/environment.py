"""An env as the first look found it."""

from dataclasses import dataclass
from typing import Literal

from gymnasium.vector import AutoresetMode

from rollbench.actors.envs.source import EnvSource
from rollbench.core.spaces import Spaces

Vectorization = Literal["sync", "threads", "async", "native"]


@dataclass(frozen=True)
class Environment:
    """Everything needed to build a batch of envs."""

    source: EnvSource
    vectorization: Vectorization
    spaces: Spaces
    agents: int | None = None  # that may take part in a copy of a PettingZoo env
    autoreset: AutoresetMode | None = None  # of a vector env; None if it could not be found
    fixed_envs: int | None = None  # the size of a vector env that takes no number
    frames_per_sample: int = 1
    module: str = ""  # that defines its class
    files: tuple[str, ...] = ()  # the user's own modules that it loaded
    warnings: tuple[str, ...] = ()
    # What `spaces` would be, had no observation been seen. Checkpoints without scales mean this.
    declared_spaces: Spaces | None = None

    @property
    def width(self) -> int:
        """The samples that a step of one copy can give."""
        return self.agents or 1
