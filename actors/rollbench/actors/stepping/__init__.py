"""Creates a batch of envs behind one interface, for every vectorization mode and env API."""

import errno
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

import numpy as np

from rollbench.actors.envs.apis import tensor_layer
from rollbench.actors.envs.environment import Environment
from rollbench.actors.envs.source import NUMBERING
from rollbench.actors.envs.surroundings import enter_folder, seed_globals, surroundings
from rollbench.actors.stepping.agents import Agents
from rollbench.actors.stepping.at_once import AtOnce
from rollbench.actors.stepping.batched import Batched
from rollbench.actors.stepping.batched_games import BatchedGames
from rollbench.actors.stepping.copies import Copy, Single
from rollbench.actors.stepping.in_turn import InTurn
from rollbench.actors.stepping.interface import EVERY_ENV, Envs, Readiness
from rollbench.actors.stepping.pools import InThisThread, Pool, Processes, Threads
from rollbench.core.metrics.timers import PhaseTimer


def open_envs(
    environment: Environment,
    count: int,
    timer: PhaseTimer,
    seeds: np.random.SeedSequence | None = None,
    first_index: int = 0,
    readiness: Readiness = EVERY_ENV,
) -> Envs:
    """Create `count` copies of the env, vectorized as `environment` specifies.

    `seeds` seeds the global random generators, which an env's constructor may use. The copies'
    `{index}` values count up from `first_index`.
    """
    source, how = environment.source, environment.vectorization
    seeds = seeds or np.random.SeedSequence(0)
    indexes = range(first_index, first_index + count)
    with ExitStack() as stack:
        pool: Pool
        if how == "async":
            streams = np.random.default_rng(seeds.generate_state(4)).integers(2**32, size=count)
            recipes = zip(indexes, streams.tolist(), strict=True)
            pool = Processes(
                [partial(_copy_in_subprocess, environment, *each) for each in recipes], stack
            )
            return AtOnce(pool, environment, count, timer, readiness, stack.pop_all())
        stack.enter_context(surroundings(source))
        seed_globals(seeds)
        if how == "native":
            native = source.make_native(count, first_index)
            stack.callback(native.close)
            if environment.library == "torch" and not tensor_layer(native):
                from rollbench.actors.envs.on_torch import TorchEnvs  # imports torch

                native = TorchEnvs(native)
            if environment.turn_based:
                return BatchedGames(native, environment, stack.pop_all())
            return Batched(native, environment, timer, stack.pop_all())
        makers: list[Callable[[], Copy]] = [partial(_copy, environment, i) for i in indexes]
        pool = Threads(makers, stack) if how == "threads" else InThisThread(makers, stack)
        if isinstance(pool, InThisThread) and not environment.agents:
            return InTurn(pool.copies, environment, timer, stack.pop_all())
        return AtOnce(pool, environment, count, timer, readiness, stack.pop_all())


def _copy(environment: Environment, index: int) -> Copy:
    enter_folder(environment.source)
    try:
        env = environment.source.make(index)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            error.add_note(f"{error.strerror}. {NUMBERING}")
        raise
    return (Agents if environment.agents else Single)(env, environment)


_UNTIL_PROCESS_EXIT = ExitStack()


def _copy_in_subprocess(environment: Environment, index: int, stream: int) -> Copy:
    """Create one copy in a subprocess of its own, and seed that process's global generators."""
    _UNTIL_PROCESS_EXIT.enter_context(surroundings(environment.source))
    seed_globals(np.random.SeedSequence(stream))
    copy = _copy(environment, index)
    copy.owns_process = True
    return copy
