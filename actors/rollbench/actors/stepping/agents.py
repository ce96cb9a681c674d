"""Steps one copy of a multi-agent env, whose agents act simultaneously or take turns."""

import time
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from rollbench.actors.envs.apis import turn_keeper
from rollbench.actors.envs.environment import Environment
from rollbench.actors.envs.fitting import reset_values, scalars, step_values
from rollbench.actors.envs.nested_actions import nested
from rollbench.actors.stepping.copies import Copy, PolicyInput, StepOutcome
from rollbench.core.errors import Misfit


class Agents(Copy):
    """Steps one env with PettingZoo's parallel API, and turns agents' actions into samples.

    Each possible agent has a fixed index, its "place", in the arrays that a step returns.

    An agent's step opens when the agent acts. It accumulates rewards until the agent must act again
    or is done, and only then becomes a sample. In a parallel env that happens immediately, and in a
    turn-based game it happens at the player's next turn.

    An agent is done once the env flags it, even if it stays in `env.agents`. An agent that
    disappears without a flag has terminated. Some envs reward an agent after it is done. Once that
    has been observed, each agent's last step stays open until the episode ends.

    An episode's return is the mean over the agents that took part. A turn-based game has a separate
    return for each player.
    """

    def __init__(self, env: Any, environment: Environment) -> None:
        super().__init__(env, environment)
        self._game = turn_keeper(env)
        self._places = {agent: place for place, agent in enumerate(env.possible_agents)}
        space = environment.spaces.observations
        self._obs = np.zeros((len(self._places), *space.shape), space.dtype)
        self._final_obs = self._obs.copy()
        self._pays_late = False

    def reset(self, **seed: int) -> PolicyInput:
        obs, infos = reset_values(self.env.reset(**seed))
        self._listed = self._living = list(self.env.agents)
        if not self._living:
            raise Misfit("env.agents is empty after reset(); reset() must list the active agents")
        self._took_part = set(self._living)
        self._open: dict[Any, float] = {}  # the reward so far of each step that is open
        self._done: dict[Any, bool] = {}  # for each finished agent, whether it terminated
        self._begun: set[Any] = set()  # the living agents that have acted
        self._total = 0.0
        self._acting = self._next_to_act()
        return self._next_view(obs, infos)

    def step(self, action: Any) -> StepOutcome:
        began = time.perf_counter()
        self._open |= dict.fromkeys(self._acting, 0.0)
        self._begun.update(self._acting)
        # The env may expect an action from each agent that it lists, even one that cannot act.
        actions = {
            agent: nested(self._nest, action if self._game else action[self._places[agent]])
            for agent in self._listed
        }
        obs, rewards, terminations, truncations, infos = step_values(self.env.step(actions))
        mean_before = self._total / len(self._took_part)
        rejoined = self._update_living(obs, terminations, truncations, infos)
        payoffs = self._assign_rewards(rewards)
        score = payoffs if self._game else self._total / len(self._took_part) - mean_before

        over = not self._living
        reward = np.zeros(len(self._places), np.float32)
        terminated, done, real, paid_late = np.zeros((4, len(self._places)), bool)
        acted, self._acting = self._acting, self._next_to_act()
        for agent in list(self._open):
            place, ended = self._places[agent], rejoined.get(agent, self._done.get(agent))
            if over or agent in self._acting or not (ended is None or self._pays_late):
                reward[place], real[place] = self._open.pop(agent), True
                done[place], terminated[place] = ended is not None, bool(ended)
                paid_late[place] = not (self._game or agent in acted)
        final_obs = self._final_obs[done] if done.any() else None
        view = None if over else self._next_view(obs, infos)

        stepped = time.perf_counter()
        view = view or self.reset()
        finished = time.perf_counter() if over else stepped
        times = finished - began, finished - stepped
        return StepOutcome(
            view, reward, terminated, done, real, final_obs, score, over, *times, None, paid_late
        )

    def _update_living(
        self, obs: Any, terminations: Any, truncations: Any, infos: Any
    ) -> dict[Any, bool]:
        """Update the lists of active and finished agents after a step.

        Returns the finished agents that have come back, each with whether it had terminated.
        """
        was_listed, self._listed = self._listed, list(self.env.agents)
        rejoined = {}
        for agent in dict.fromkeys([*self._living, *self._listed]):
            flags = terminations.get(agent, False), truncations.get(agent, False)
            _, terminated, truncated = scalars(0.0, *flags)
            if agent in self._done:
                cleared = agent in terminations or agent not in was_listed
                if cleared and not (terminated or truncated):
                    rejoined[agent] = self._done.pop(agent)
            elif terminated or truncated or agent not in self._listed:
                self._done[agent] = terminated or not truncated
                self._begun.discard(agent)
                if agent in self._open:
                    place = self._places[agent]
                    last = self._packed(agent, obs, infos) if agent in obs else self._obs[place]
                    self._final_obs[place] = last
        self._living = [agent for agent in self._listed if agent not in self._done]
        self._took_part.update(self._living)
        return rejoined

    def _assign_rewards(self, rewards: Mapping[Any, Any]) -> Any:
        """Add each agent's reward to its open step, and return all the rewards as an array."""
        payoffs = np.zeros(len(self._places), np.float32)
        for agent, given in rewards.items():
            if agent in self._took_part and (reward := scalars(given, False, False)[0]):
                payoffs[self._place(agent)] = reward
                self._total += reward
                if agent in self._open:
                    self._open[agent] += reward
                elif agent in self._done:
                    self._pays_late = True
        return payoffs

    def _next_to_act(self) -> list[Any]:
        return [self._game.agent_selection] if self._game and self._living else self._living

    def _next_view(self, obs: Any, infos: Any) -> PolicyInput:
        for agent in self._acting:
            self._obs[self._place(agent)] = self._packed(agent, obs, infos)
        acting, starts = self._by_place(self._acting), ~self._by_place(self._begun)
        return PolicyInput(self._obs, acting, starts, len(self._acting), len(self._open))

    def _by_place(self, agents: Iterable[Any]) -> Any:
        flags = np.zeros(len(self._places), bool)
        for agent in agents:
            flags[self._places[agent]] = True
        return flags

    def _place(self, agent: Any) -> int:
        if agent not in self._places:
            raise Misfit(f"the agent {agent} is not in possible_agents")
        return self._places[agent]

    def _packed(self, agent: Any, obs: Any, infos: Any) -> Any:
        if agent not in obs:
            raise Misfit(f"the agent {agent} has no observation")
        try:
            return self.pack(obs[agent], (infos or {}).get(agent))
        except Misfit as error:
            error.add_prefix(f"for the agent {agent}, ")
            raise
