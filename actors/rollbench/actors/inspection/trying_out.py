"""Steps an env briefly, created and seeded as in a real run, to find errors before the run."""

import errno
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Literal

import numpy as np

from rollbench.actors.envs.environment import Environment
from rollbench.actors.envs.packing import UnexpectedMask
from rollbench.actors.envs.source import NUMBERING
from rollbench.actors.envs.surroundings import seed_globals
from rollbench.actors.policies.players import RandomPlayer
from rollbench.actors.stepping.driver import EnvDriver, close_warning
from rollbench.core.errors import BadInput, Crashed, Misfit, RunFailed, users_traceback
from rollbench.core.metrics.timers import PhaseTimer

STEPS = 2
"""The number of steps that one copy takes alone. Two copies then take one more step each."""

# These limit the further play that looks for an action mask, or for a cooperative game.
_MASK_STEPS, _GAMES, _GAME_STEPS, _SECONDS = 200, 10, 5000, 1.0
# A game is cooperative if the variance of rewards between players is below this fraction of the
# squared mean reward.
_COOPERATIVE = 0.1

_ONE_PER_PROCESS = (
    "If the simulator allows only one copy per process, use --vectorization async, or "
    "--envs-per-actor 1 with the Ray backend."
)

RefusalKind = Literal["crash", "structure", "interference"]


class EnvRefused(BadInput):
    """The error for an env that failed its trial steps. `check` reports it under `kind`."""

    def __init__(self, message: str, kind: RefusalKind = "crash") -> None:
        super().__init__(message)
        self.kind = kind


class RandomPlay:
    """Steps one env copy, or a small batch, with random actions. `grid` holds the latest step."""

    def __init__(self, environment: Environment, index: int = 0, envs: int = 1) -> None:
        envs = environment.fixed_envs or envs
        self._driver = EnvDriver(environment, envs, 1, PhaseTimer(), first_index=index)
        self.grid = self._driver.grid
        self.episodes = 0  # the number of episodes that have ended
        self._stepped = False

    def reset(self, seed: int) -> bytes:
        self._clear()
        self._driver.reset(np.random.SeedSequence(seed))
        return self.grid.obs[:1].tobytes()

    def step(self, rng: np.random.Generator) -> bytes:
        """Take one random step. Return its observations, rewards and flags as bytes to compare."""
        grid = self.grid
        self._clear()
        self._driver.run(RandomPlayer(self._driver.environment.spaces, rng), range(1))
        self._stepped = True
        self.episodes += int(np.count_nonzero(grid.over))
        return b"".join(each.tobytes() for each in (grid.obs[1], grid.rewards, grid.done))

    def close(self) -> str | None:
        """Close the env. Return the error message if its close() failed, or else None."""
        return self._driver.envs.close()

    def _clear(self) -> None:
        if self._stepped:
            self.grid.advance(1)
        self._stepped = False


def try_out(environment: Environment, seed: int, shares_process: bool) -> Environment:
    """Step the env briefly, and return `environment` updated with what the steps revealed.

    With `shares_process`, a second copy is created beside the first to check that they are
    independent. Raises `EnvRefused` if the env fails, or `UnexpectedMask` if it returns an action
    mask and must be described again.
    """
    name = environment.source.name
    close_errors: list[str | None] = []

    @contextmanager
    def made(index: int) -> Iterator[RandomPlay]:
        copy = RandomPlay(environment, index)
        try:
            yield copy
        finally:
            close_errors.append(copy.close())

    def step(copy: RandomPlay) -> bytes:
        """Step the copy with the same action and the same global random state on every call."""
        seed_globals(np.random.SeedSequence(seed))
        return copy.step(np.random.default_rng(seed))

    with ExitStack() as stack:
        with _refusing(f"{name} broke at its first reset"):
            first = stack.enter_context(made(0))
            first.reset(seed)
        with _refusing(f"{name} broke in its first steps"):
            alone = [step(first) for _ in range(STEPS)]
        if shares_process:
            beside = f"{name} broke when a second copy was made beside the first"
            with _refusing(beside, second_copy=True), made(environment.fixed_envs or 1) as second:
                for each in (first, second):
                    each.reset(seed)
                together = [step(first), step(second)]
            if together == alone and alone[0] != alone[1]:
                raise _interference(name)
        if environment.turn_based:
            payoffs = _play_on(first, seed, _GAMES, _GAME_STEPS)
            cooperative = first.episodes > 0 and _rewards_are_shared(payoffs)
            environment = replace(environment, cooperative=cooperative)
        elif environment.watches_for_masks:
            _play_on(first, seed, 1, _MASK_STEPS)
    if error := next(filter(None, close_errors), None):
        warnings = (*environment.warnings, close_warning(error))
        return replace(environment, close_error=error, warnings=warnings)
    return environment


def _play_on(copy: RandomPlay, seed: int, episodes: int, steps: int) -> list[np.ndarray]:
    """Play until `episodes` episodes have ended, and return each step's reward for each player.

    Play also stops after `steps` steps or one second. An error in the env only ends the play,
    because a run can restart an env that fails occasionally.
    """
    rng, deadline = np.random.default_rng(seed), time.perf_counter() + _SECONDS
    payoffs: list[np.ndarray] = []
    try:
        while copy.episodes < episodes and len(payoffs) < steps and time.perf_counter() < deadline:
            copy.step(rng)
            payoffs.append(copy.grid.scores[0, 0].copy())
    except UnexpectedMask:
        raise
    except (Exception, SystemExit):
        pass
    return payoffs


def _rewards_are_shared(payoffs: list[np.ndarray]) -> bool:
    between_players = sum(float(each.var()) for each in payoffs)
    return between_players < _COOPERATIVE * sum(float(each.mean()) ** 2 for each in payoffs)


def _interference(name: str) -> EnvRefused:
    return EnvRefused(
        f"copies of {name} interfere with each other: stepping one copy also advances the other, "
        f"so they share one simulation. {_ONE_PER_PROCESS} {NUMBERING}",
        "interference",
    )


@contextmanager
def _refusing(what: str, second_copy: bool = False) -> Iterator[None]:
    """Turn an error of the env in the block into an `EnvRefused` whose message starts with `what`.

    With `second_copy`, the message also says how to run an env that cannot share a process.
    """
    advice = f"\n{_ONE_PER_PROCESS} {NUMBERING}" if second_copy else ""
    try:
        yield
    except UnexpectedMask:
        raise
    except Misfit as error:
        raise EnvRefused(f"{what}: {error}{advice}", "structure") from None
    except Crashed as error:  # in an env's subprocess, whose traceback is in the message
        raise EnvRefused(f"{what}: {error}{advice}") from None
    except (BadInput, RunFailed):
        raise
    except (Exception, SystemExit) as error:
        if isinstance(error, OSError) and error.errno == errno.EADDRINUSE:
            advice = ""  # the traceback already has a note that says how to number the copies
        raise EnvRefused(f"{what}:\n{users_traceback(error)}{advice}") from None
