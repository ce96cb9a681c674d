"""Explains a failed allocation in a tensor simulator, whose memory grows with its env count."""

from collections.abc import Iterator
from contextlib import contextmanager

from rollbench.actors.envs.environment import Environment
from rollbench.core.errors import OutOfMemory

# JAX, and torch on a CPU, raise a general error in which only the text gives the cause.
_CAUSES = ("RESOURCE_EXHAUSTED", "Out of memory", "out of memory", "can't allocate memory")


@contextmanager
def explaining_memory(environment: Environment, envs: int) -> Iterator[None]:
    """Raise `OutOfMemory` if the block fails to allocate memory for a tensor simulator."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        ran_out = isinstance(error, MemoryError) or any(each in str(error) for each in _CAUSES)
        if environment.device is None or not ran_out:
            raise
        cause = f"{type(error).__name__}: {error}".splitlines()[0]
        raise OutOfMemory(
            f"{envs:,} envs do not fit in the memory of the env's device ({environment.device}). "
            f"Use a smaller --envs-per-actor. The error was {cause:.300}"
        ) from None
