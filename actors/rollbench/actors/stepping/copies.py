"""One copy of an env, which resets itself when its episode ends."""

import time
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from rollbench.actors.envs.fitting import reset_values, scalars, step_values
from rollbench.actors.envs.nested_actions import nested
from rollbench.actors.envs.packing import packer
from rollbench.actors.envs.surroundings import seed_globals
from rollbench.core.errors import Misfit
from rollbench.core.spaces import Array, Spaces


class Outcome(NamedTuple):
    """Of one step. With several agents, the fields up to `real` have an entry for each."""

    obs: Array  # to act on next
    reward: Any
    terminated: Any
    done: Any
    real: Any  # it took part in the step
    final_obs: Any  # `[n, ...]`, of those that are done; None if none is
    score: float  # that the episode's return gained
    over: bool  # the episode ended
    acting: int  # the samples that its next step will give
    seconds: float
    reset_seconds: float  # of those


class Copy(ABC):
    owns_process = False

    def __init__(self, env: Any, spaces: Spaces) -> None:
        self.env = env
        self.pack = packer(spaces.observations)
        self._spaces = spaces

    def start(self, seed: int) -> tuple[Array, int]:
        """The first observation, and the samples that the first step will give."""
        if self.owns_process:
            seed_globals(np.random.SeedSequence(seed))
        return self.reset(seed=seed), self._acting()

    @abstractmethod
    def reset(self, **seed: int) -> Array: ...

    @abstractmethod
    def step(self, action: Any) -> Outcome: ...

    def close(self) -> None:
        self.env.close()

    def _acting(self) -> int:
        return 1


class Single(Copy):
    """A Gymnasium env."""

    def reset(self, **seed: int) -> Array:
        return self.pack(*reset_values(self.env.reset(**seed)))

    def step(self, action: Any) -> Outcome:
        began = time.perf_counter()
        obs, *numbers, info = step_values(self.env.step(nested(self._spaces.nest, action)))
        obs, (reward, terminated, truncated) = self.pack(obs, info), scalars(*numbers)
        done, final = terminated or truncated, None
        stepped = ended = time.perf_counter()
        if done:
            final, obs = obs[None].copy(), self.reset()
            ended = time.perf_counter()
        times = ended - began, ended - stepped
        return Outcome(obs, reward, terminated, done, True, final, reward, done, 1, *times)


class Agents(Copy):
    """A PettingZoo parallel env, with a place for each agent that may take part.

    An episode's return is the mean over the agents that have. One that is gone without a flag has
    terminated.
    """

    def __init__(self, env: Any, spaces: Spaces) -> None:
        super().__init__(env, spaces)
        self._places = {agent: place for place, agent in enumerate(env.possible_agents)}
        space = spaces.observations
        self._obs = np.zeros((len(self._places), *space.shape), space.dtype)
        self._living: list[Any] = []

    def reset(self, **seed: int) -> Array:
        result = self.env.reset(**seed)
        self._living = list(self.env.agents)
        if not self._living:
            raise Misfit("there are no agents after reset()")
        self._see(self._living, *reset_values(result))
        self._seen, self._total = set(self._living), 0.0
        return self._obs

    def step(self, action: Any) -> Outcome:
        began, places, acted = time.perf_counter(), self._places, self._living
        before = self._total / len(self._seen)
        actions = {agent: nested(self._spaces.nest, action[places[agent]]) for agent in acted}
        obs, rewards, terminations, truncations, infos = step_values(self.env.step(actions))
        self._living = living = list(self.env.agents)
        self._see(dict.fromkeys([*living, *(agent for agent in acted if agent in obs)]), obs, infos)
        reward = np.zeros(len(places), np.float32)
        terminated, done, real = np.zeros((3, len(places)), bool)
        for agent in acted:
            place = places[agent]
            flags = terminations.get(agent, False), truncations.get(agent, False)
            reward[place], ended, cut = scalars(rewards.get(agent, 0.0), *flags)
            terminated[place] = ended or not (cut or agent in living)
            done[place], real[place] = terminated[place] or cut, True
        self._seen.update(living)
        self._total += float(reward.sum(dtype=float))
        score, final = self._total / len(self._seen) - before, self._obs[done]
        # Some envs keep agents listed that they have flagged as done.
        over = all(done[places[agent]] for agent in living)
        stepped = finished = time.perf_counter()
        if over:
            self.reset()
            finished = time.perf_counter()
        each = self._obs, reward, terminated, done, real, final if len(final) else None
        return Outcome(*each, score, over, len(self._living), finished - began, finished - stepped)

    def _acting(self) -> int:
        return len(self._living)

    def _see(self, agents: Any, obs: Any, infos: Any) -> None:
        for agent in agents:
            if agent not in self._places or agent not in obs:
                raise Misfit(f"the agent {agent} has no observation, or is not in possible_agents")
            try:
                self._obs[self._places[agent]] = self.pack(obs[agent], (infos or {}).get(agent))
            except Misfit as error:
                raise Misfit(f"for the agent {agent}, {error}") from None
