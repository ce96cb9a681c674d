"""Steps a batch of envs into a grid, the same way under every vectorization and autoreset mode."""

from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, Protocol

import gymnasium as gym
import numpy as np
import psutil
from gymnasium.vector import AutoresetMode

from rollbench.actors.envs.adapter import Env, VectorEnv
from rollbench.actors.envs.packing import Packed, PackedBatch
from rollbench.actors.envs.probe import Environment
from rollbench.actors.grid import Grid
from rollbench.core.spaces import Array, PackedObservations
from rollbench.core.timers import PhaseTimer

_RECENT_STEPS = 5


class Envs(Protocol):
    turn: int  # the envs that have finished the step under way, where they take turns

    def reset(self, seeds: np.random.SeedSequence, grid: Grid) -> None:
        """Give each env a random stream of its own, and fill `grid.obs[0]`."""

    def step(self, actions: Array, grid: Grid, step: int) -> None:
        """Fill row `step` of the grid, and `grid.obs[step + 1]`."""

    def subprocess_cpu(self) -> float:
        """CPU seconds used so far by the envs' own processes."""

    def close(self) -> None: ...


def open_envs(environment: Environment, count: int, timer: PhaseTimer) -> Envs:
    if environment.vectorization == "sync":
        return InTurn(partial(_make, environment), count, timer)
    if environment.vectorization == "native":
        native, space = environment.source.make_native(count), environment.spaces.observations
        if isinstance(space, PackedObservations):
            native = PackedBatch(native, space)
        return Batched(native, timer, seed_each=False)
    # Not fork: a Ray worker has gRPC threads, which do not survive one.
    envs = gym.vector.AsyncVectorEnv(
        [partial(_keeping_final_obs, environment)] * count,
        copy=False,
        context="forkserver",
        autoreset_mode=AutoresetMode.SAME_STEP,
    )
    return Batched(envs, timer, seed_each=True)


def autoreset_mode(envs: VectorEnv) -> AutoresetMode:
    # Gymnasium 1.2 writes the mode into metadata that all instances of a class share.
    mode = getattr(envs, "autoreset_mode", None) or envs.metadata.get("autoreset_mode")
    return AutoresetMode(mode or AutoresetMode.NEXT_STEP)


class InTurn:
    """Plain envs in this process: SyncVectorEnv without its merging of infos and its copies."""

    def __init__(self, make: Callable[[], Env], count: int, timer: PhaseTimer) -> None:
        self._envs = [make() for _ in range(count)]
        self._timer = timer
        self.turn = 0

    def reset(self, seeds: np.random.SeedSequence, grid: Grid) -> None:
        for index, seed in enumerate(_integers(seeds, len(self._envs))):
            grid.obs[0, index], _ = self._envs[index].reset(seed=seed)

    def step(self, actions: Array, grid: Grid, step: int) -> None:
        next_obs, rewards = grid.obs[step + 1], grid.rewards[step]
        # Python ints are the cheapest thing for an env to check and to index with.
        each = actions.tolist() if actions.ndim == 1 and actions.dtype.kind == "i" else actions
        for index, env in enumerate(self._envs):
            self.turn = index
            obs, rewards[index], terminated, truncated, _ = env.step(each[index])
            if terminated or truncated:
                grid.end_episodes(step, [index], terminated, [obs])
                self._timer.lap("env_step")
                obs, _ = env.reset()
                self._timer.lap("reset")
            next_obs[index] = obs
        self.turn = 0

    def subprocess_cpu(self) -> float:
        return 0.0

    def close(self) -> None:
        for env in self._envs:
            env.close()


class Batched:
    """A Gymnasium vector env.

    Its resets happen inside `step`. Their time is taken to be what such steps take beyond the
    recent ones without a reset.
    """

    def __init__(self, envs: VectorEnv, timer: PhaseTimer, seed_each: bool) -> None:
        self._envs = envs
        self._timer = timer
        self._plain: deque[float] = deque(maxlen=_RECENT_STEPS)  # seconds
        # Steps that reset faster than usual offset later ones, so jitter is not counted as resets.
        self._excess = 0.0
        self._seed_each = seed_each
        self.turn = 0
        self._mode = autoreset_mode(envs)
        self._resetting: Array | None = None  # the envs whose next step is a filler
        self._processes = [psutil.Process(child.pid) for child in getattr(envs, "processes", [])]

    def reset(self, seeds: np.random.SeedSequence, grid: Grid) -> None:
        each = _integers(seeds, self._envs.num_envs)
        # A native env takes one seed. Those written in C often want it to fit an int32.
        seed: Any = each if self._seed_each else each[0] % 2**31
        grid.obs[0], _ = self._envs.reset(seed=seed)
        self._resetting = None

    def step(self, actions: Array, grid: Grid, step: int) -> None:
        began, filling = self._timer.clock(), self._resetting is not None
        ended = self._step(actions, grid, step)
        seconds = self._timer.clock() - began
        if not (filling if self._mode is AutoresetMode.NEXT_STEP else ended):
            self._plain.append(seconds)
        elif self._plain:
            self._excess += seconds - sorted(self._plain)[len(self._plain) // 2]
            if self._excess > 0:
                self._timer.move(min(seconds, self._excess), "env_step", "reset")
                self._excess = 0.0

    def _step(self, actions: Array, grid: Grid, step: int) -> bool:
        """Returns whether any episode ended."""
        obs, grid.rewards[step], terminated, truncated, info = self._envs.step(actions)
        grid.obs[step + 1] = obs
        done = np.logical_or(terminated, truncated)
        if self._resetting is not None:
            grid.real[step, self._resetting] = done[self._resetting] = False
            grid.rewards[step, self._resetting] = 0
            grid.starts[step + 1, self._resetting] = True
            self._resetting = None
        (ended,) = done.nonzero()
        if not len(ended):
            return False
        if self._mode is AutoresetMode.SAME_STEP:
            final_obs: object = [info["final_obs"][index] for index in ended]
        else:
            final_obs = grid.obs[step + 1, ended]
        grid.end_episodes(step, ended, np.asarray(terminated)[ended], final_obs)
        if self._mode is AutoresetMode.NEXT_STEP:
            self._resetting = ended
        elif self._mode is AutoresetMode.DISABLED:
            obs, _ = self._envs.reset(options={"reset_mask": done})
            grid.obs[step + 1, ended] = np.asarray(obs)[ended]
        return True

    def subprocess_cpu(self) -> float:
        total = 0.0
        for process in self._processes:
            with suppress(psutil.NoSuchProcess):
                total += sum(process.cpu_times()[:2])
        return total

    def close(self) -> None:
        self._envs.close()


class _KeepFinalObs(gym.Wrapper[Any, Any, Any, Any]):
    """Same-step autoreset would let an env that reuses its array overwrite the final one."""

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        obs, reward, terminated, truncated, _ = self.env.step(action)
        return np.array(obs) if terminated or truncated else obs, reward, terminated, truncated, {}


def _make(environment: Environment) -> Env:
    env, space = environment.source.make(), environment.spaces.observations
    return Packed(env, space) if isinstance(space, PackedObservations) else env


def _keeping_final_obs(environment: Environment) -> Env:
    return _KeepFinalObs(_make(environment))


def _integers(seeds: np.random.SeedSequence, count: int) -> list[int]:
    # 32 bits, since many envs pass their seed on to generators that take no more.
    return [int(child.generate_state(1)[0]) for child in seeds.spawn(count)]
