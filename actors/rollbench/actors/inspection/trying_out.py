"""A few steps of an env, made and seeded as a run would, to find what would spoil that run."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import numpy as np

from rollbench.actors.envs.environment import Environment
from rollbench.actors.envs.packing import UnexpectedMask
from rollbench.actors.envs.source import NUMBERING
from rollbench.actors.envs.surroundings import seed_globals
from rollbench.actors.policies.players import RandomPlayer
from rollbench.actors.stepping.driver import EnvDriver, close_warning
from rollbench.core.errors import BadInput, Crashed, Misfit, reporting_crashes
from rollbench.core.metrics.timers import PhaseTimer

STEPS = 2
"""Of one copy alone. Two copies side by side take one more each."""

# After those steps, an env may be played on for so long, to see a mask or how a game pays.
_MASK_STEPS, _GAMES, _GAME_STEPS, _SECONDS = 200, 10, 5000, 1.0
_COOPERATIVE = 0.1  # the most that rewards may vary between the players, against their mean square

_REMEDIES = (
    "If it is one to a process, use --vectorization async, or --envs-per-actor 1 with Ray's "
    f"actors. {NUMBERING}"
)


class EnvRefused(BadInput):
    """A refusal, with the `kind` of finding that `check` makes of it."""

    kind = "crash"


class RandomPlay:
    """One copy, or the smallest batch, under random actions. `grid` holds its latest step."""

    def __init__(self, environment: Environment, index: int = 0, envs: int = 1) -> None:
        envs = environment.fixed_envs or envs
        self._driver = EnvDriver(environment, envs, 1, PhaseTimer(), first_index=index)
        self.grid = self._driver.grid
        self.episodes = 0  # that have ended
        self._stepped = False

    def reset(self, seed: int) -> bytes:
        self._clear()
        self._driver.reset(np.random.SeedSequence(seed))
        return self.grid.obs[:1].tobytes()

    def step(self, rng: np.random.Generator) -> bytes:
        """Returns all that came of the step, to compare."""
        grid = self.grid
        self._clear()
        self._driver.run(RandomPlayer(self._driver.environment.spaces, rng), range(1))
        self._stepped = True
        self.episodes += int(np.count_nonzero(grid.over))
        return b"".join(each.tobytes() for each in (grid.obs[1], grid.rewards, grid.done))

    def close(self) -> str | None:
        """Returns the error that the env's close() raised, if it did."""
        return self._driver.envs.close()

    def _clear(self) -> None:
        if self._stepped:
            self.grid.advance(1)
        self._stepped = False


def try_out(environment: Environment, seed: int, shares_process: bool) -> Environment:
    """Returns the environment with what its steps have shown.

    With `shares_process`, a second copy is made beside the first. Raises `EnvRefused`, or
    `UnexpectedMask` if the env should be described again with a mask.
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
        """With the same action and the same global generators every time."""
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
            with _refusing(beside, _REMEDIES), made(environment.fixed_envs or 1) as second:
                for each in (first, second):
                    each.reset(seed)
                together = [step(first), step(second)]
            if together == alone and alone[0] != alone[1]:
                raise _interference(name)
        if environment.turn_based:
            payoffs = _play_on(first, seed, _GAMES, _GAME_STEPS)
            cooperative = first.episodes > 0 and _pays_all_alike(payoffs)
            environment = replace(environment, cooperative=cooperative)
        elif environment.watches_for_masks:
            _play_on(first, seed, 1, _MASK_STEPS)
    if error := next(filter(None, close_errors), None):
        warnings = (*environment.warnings, close_warning(error))
        return replace(environment, close_error=error, warnings=warnings)
    return environment


def _play_on(copy: RandomPlay, seed: int, episodes: int, steps: int) -> list[np.ndarray]:
    """Steps until so many episodes have ended, and returns what each step paid each seat.

    An error ends the play without a refusal, since a run can replace an env that fails at times.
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


def _pays_all_alike(payoffs: list[np.ndarray]) -> bool:
    between_players = sum(float(each.var()) for each in payoffs)
    return between_players < _COOPERATIVE * sum(float(each.mean()) ** 2 for each in payoffs)


def _interference(name: str) -> EnvRefused:
    error = EnvRefused(
        f"copies of {name} interfere: a step of one moves the other on, so they drive the same "
        f"simulation. {_REMEDIES}"
    )
    error.kind = "interference"
    return error


@contextmanager
def _refusing(what: str, advice: str = "") -> Iterator[None]:
    try:
        with reporting_crashes("it"):
            yield
    except UnexpectedMask:
        raise
    except (Crashed, Misfit) as cause:
        raised_here = isinstance(cause, Crashed) and cause.__cause__  # not in a subprocess
        text = f"\n{cause.details}" if raised_here else f" {cause}"
        advice = "" if NUMBERING in text else advice
        error = EnvRefused(f"{what}:{text}\n{advice}".rstrip())
        error.kind = "structure" if isinstance(cause, Misfit) else "crash"
        raise error from None
