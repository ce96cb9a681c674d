"""Adapts PettingZoo's turn-based (AEC) envs to its parallel API."""

from typing import Any

PETTINGZOOS_CONVERTER = "turn_based_aec_to_parallel_wrapper"
"""The class name of PettingZoo's own parallel wrapper, in which only one agent moves per step."""


class TurnBased:
    """Gives an AEC env the parallel API. A step is one move by the player whose turn it is.

    A step returns every player's reward for that move, and the next player's observation.
    """

    def __init__(self, aec_env: Any) -> None:
        self.aec_env = aec_env
        self.possible_agents = getattr(aec_env, "possible_agents", None)
        self.observation_space = aec_env.observation_space
        self.action_space = aec_env.action_space
        self.agents: list[Any] = []

    def reset(self, **seed: int) -> tuple[dict[Any, Any], dict[Any, Any]]:
        self.aec_env.reset(**seed)
        self.agents = list(self.aec_env.agents)
        return self._next_turn(), self.aec_env.infos

    def step(self, actions: dict[Any, Any]) -> tuple[dict[Any, Any], ...]:
        env = self.aec_env
        env.step(actions[self._mover])
        # `last()` returns rewards summed over several moves, and many envs never clear the sums.
        rewards, terminations = dict(env.rewards), dict(env.terminations)
        truncations, infos, listed = dict(env.truncations), dict(env.infos), env.agents
        # A player who is truncated by a time limit bootstraps from their own last observation.
        cut_off = {agent: env.observe(agent) for agent in listed if truncations.get(agent)}
        self.agents = [a for a in listed if not (terminations.get(a) or truncations.get(a))]
        observations = cut_off | self._next_turn()
        return observations, rewards, terminations, truncations, infos | env.infos

    def close(self) -> None:
        self.aec_env.close()

    def _next_turn(self) -> dict[Any, Any]:
        """Step past the players who are done, and return the next player's observation, if any."""
        if not self.agents:
            return {}
        env = self.aec_env
        while (mover := env.agent_selection) not in self.agents:
            env.step(None)
        self._mover = mover
        return {mover: env.observe(mover)}
