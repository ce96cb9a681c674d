"""Wraps one copy of an env so that it resets automatically when its episode ends."""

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
    """The observation that the policy acts on next, with flags and counts for that step.

    In a multi-agent env, `obs`, `acting` and `starts` have an entry for each agent.
    """

    obs: Array
    acting: Any = True  # True if the env will use the action chosen for this observation
    starts: Any = None  # True if the agent has not yet acted in this episode
    samples: int = 1  # the number of agents that act in the next step
    open_steps: int = 0  # the agents' earlier steps that still await their outcome


class StepOutcome(NamedTuple):
    """The result of one step of one env copy.

    In a multi-agent env, `reward`, `terminated`, `done` and `real` have an entry for each agent.
    """

    view: PolicyInput
    reward: Any
    terminated: Any
    done: Any
    real: Any  # True if this step completes a sample for the agent
    final_obs: Any  # the last observations of the agents that are done, or None
    score: Any  # the gain in the episode's return; one per player in a turn-based game
    over: bool  # the episode ended
    seconds: float
    reset_seconds: float  # the part of `seconds` that was spent in a reset
    game_score: GameScore | None = None
    paid_late: Any = False  # per agent: True if its last step waited for a late reward


class Copy(ABC):
    """One copy of an env, which resets itself when its episode ends."""

    owns_process = False

    def __init__(self, env: Any, environment: Environment) -> None:
        self.env = env
        self.pack = env_packer(environment)
        self._nest = environment.spaces.nest

    def start(self, seed: int | None) -> PolicyInput:
        """Begin a new episode. Without a seed, the env continues its current random sequence."""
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
    """One copy of a single-agent Gymnasium env."""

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
