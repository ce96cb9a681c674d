"""One copy of an env, which resets itself when its episode ends."""

import time
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from rollbench.actors.envs.environment import Environment
from rollbench.actors.envs.fitting import reset_values, scalars, step_values
from rollbench.actors.envs.game_scores import GameScore, game_score
from rollbench.actors.envs.nested_actions import nested
from rollbench.actors.envs.packing import env_packer
from rollbench.actors.envs.surroundings import seed_globals
from rollbench.core.data.spaces import Array


class PolicyInput(NamedTuple):
    """What the policy acts on next. With several agents, the first three have an entry for each."""

    obs: Array
    acting: Any = True  # the env will take its action
    starts: Any = None  # it has not acted in this episode yet
    samples: int = 1  # the actions that the next step takes
    open_steps: int = 0  # that agents have taken, and that wait for their outcome


class StepOutcome(NamedTuple):
    """What came of a step. With several agents, `reward` to `real` have an entry for each."""

    view: PolicyInput
    reward: Any
    terminated: Any
    done: Any
    real: Any  # a step of this agent is complete
    final_obs: Any  # `[n, ...]`, of those that are done; None if none is
    score: Any  # that the episode's return gained; in a turn-based game, each seat's
    over: bool  # the episode ended
    seconds: float
    reset_seconds: float  # of those
    game_score: GameScore | None = None
    paid_late: Any = False  # for each agent: its step was held open after it was done


class Copy(ABC):
    owns_process = False

    def __init__(self, env: Any, environment: Environment) -> None:
        self.env = env
        self.pack = env_packer(environment)
        self._nest = environment.spaces.nest

    def start(self, seed: int | None) -> PolicyInput:
        """Begins an episode. Without a seed, the env's random stream goes on."""
        if seed is None:
            return self.reset()
        if self.owns_process:
            seed_globals(np.random.SeedSequence(seed))
        return self.reset(seed=seed)

    @abstractmethod
    def reset(self, **seed: int) -> PolicyInput: ...

    @abstractmethod
    def step(self, action: Any) -> StepOutcome: ...

    def close(self) -> None:
        self.env.close()


class Single(Copy):
    """A Gymnasium env."""

    def reset(self, **seed: int) -> PolicyInput:
        return PolicyInput(self.pack(*reset_values(self.env.reset(**seed))))

    def step(self, action: Any) -> StepOutcome:
        began = time.perf_counter()
        obs, *numbers, info = step_values(self.env.step(nested(self._nest, action)))
        view, (reward, terminated, truncated) = PolicyInput(self.pack(obs, info)), scalars(*numbers)
        done, final, score = terminated or truncated, None, None
        stepped = ended = time.perf_counter()
        if done:
            final, score = view.obs[None].copy(), game_score(info)
            view, ended = self.reset(), time.perf_counter()
        times = ended - began, ended - stepped
        return StepOutcome(view, reward, terminated, done, True, final, reward, done, *times, score)
