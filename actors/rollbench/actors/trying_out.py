"""A few steps of an env, made and seeded as a run would, to find what would spoil that run."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

import numpy as np

from rollbench.actors.envs.environment import Environment
from rollbench.actors.envs.source import NUMBERING
from rollbench.actors.envs.surroundings import seed_globals
from rollbench.actors.grid import Grid
from rollbench.actors.policies.actions import random_allowed_actions
from rollbench.actors.stepping import open_envs
from rollbench.core.errors import BadInput, Crashed, Misfit, reporting_crashes
from rollbench.core.timers import PhaseTimer

STEPS = 2
"""Of one copy alone. Two copies side by side take one more each."""

_REMEDIES = (
    "If it is one to a process, use --vectorization async, or --envs-per-actor 1 with Ray's "
    f"actors. {NUMBERING}"
)


class Unfit(BadInput):
    """A refusal, with the `kind` of finding that `check` makes of it."""

    kind = "crash"


class Handled:
    """One copy, or the smallest batch, stepped by hand."""

    def __init__(self, environment: Environment, index: int = 0, envs: int = 1) -> None:
        envs = environment.fixed_envs or envs
        self.timer, self._spaces = PhaseTimer(), environment.spaces
        self.grid = Grid(1, envs, self._spaces.observations, environment.agents)
        self.envs = open_envs(environment, envs, self.timer, first_index=index)

    def reset(self, seed: int) -> bytes:
        self.envs.reset(np.random.SeedSequence(seed), self.grid)
        self.grid.obs[1] = self.grid.obs[0]
        return self.grid.obs[:1].tobytes()

    def step(self, rng: np.random.Generator) -> bytes:
        """With a random action. Returns all that came of it, to compare."""
        grid = self.grid
        grid.advance(1)
        actions = random_allowed_actions(self._spaces, grid.obs[0], rng)
        self.timer.lap("inference")
        self.envs.step(actions, grid, 0)
        self.timer.lap("env_step")
        return b"".join(each.tobytes() for each in (grid.obs[1], grid.rewards, grid.done))

    def close(self) -> None:
        self.envs.close()


def try_out(environment: Environment, seed: int, shares_process: bool) -> None:
    """Raises `Unfit`. With `shares_process`, a second copy is made beside the first."""
    name = environment.source.name

    def step(copy: Handled) -> bytes:
        """With the same action and the same global generators every time."""
        seed_globals(np.random.SeedSequence(seed))
        return copy.step(np.random.default_rng(seed))

    with _refusing(f"{name} broke as it was closed"), ExitStack() as stack:
        with _refusing(f"{name} broke at its first reset"):
            first = stack.enter_context(closing(Handled(environment)))
            first.reset(seed)
        with _refusing(f"{name} broke in its first steps"):
            alone = [step(first) for _ in range(STEPS)]
        if not shares_process:
            return
        with _refusing(f"{name} broke when a second copy was made beside the first", _REMEDIES):
            second = stack.enter_context(closing(Handled(environment, environment.fixed_envs or 1)))
            for each in (first, second):
                each.reset(seed)
            together = [step(first), step(second)]
        if together == alone and alone[0] != alone[1]:
            error = Unfit(
                f"copies of {name} interfere: a step of one moves the other on, so they drive the "
                f"same simulation. {_REMEDIES}"
            )
            error.kind = "interference"
            raise error


@contextmanager
def _refusing(what: str, advice: str = "") -> Iterator[None]:
    try:
        with reporting_crashes("it"):
            yield
    except (Crashed, Misfit) as cause:
        text = str(cause).removeprefix("it failed:")
        advice = "" if NUMBERING in text else advice
        error = Unfit(f"{what}:{'' if text[0].isspace() else ' '}{text}\n{advice}".rstrip())
        error.kind = "structure" if isinstance(cause, Misfit) else "crash"
        raise error from None
