"""Small turn-based games whose right answers are known. They need no PettingZoo."""

import gymnasium as gym
import numpy as np


def named(name):
    return f"{__file__}:{name}"


class Game:
    """PettingZoo's AEC API as people write it: `_cumulative_rewards` is never cleared."""

    players, choices = 2, 2

    def __init__(self):
        self.possible_agents = [f"p{seat}" for seat in range(self.players)]
        self.rng = np.random.default_rng(0)

    def observation_space(self, agent):
        return gym.spaces.Box(-100, 100, (2,))

    def action_space(self, agent):
        return gym.spaces.Discrete(self.choices)

    def agent_iter(self):
        while self.agents:
            yield self.agent_selection

    def reset(self, seed=None, options=None):
        if seed is not None:
            self.rng = np.random.default_rng(seed)
        self.agents, self.moves = list(self.possible_agents), 0
        self.agent_selection = self.agents[0]
        self.terminations, self.truncations = (dict.fromkeys(self.agents, False) for _ in range(2))
        self.rewards, self._cumulative_rewards = (dict.fromkeys(self.agents, 0) for _ in range(2))
        self.infos = {agent: {} for agent in self.agents}

    def observe(self, agent):
        return np.float32([self.moves, self.possible_agents.index(agent)])

    def step(self, action):
        mover = self.agent_selection
        self.rewards = dict.fromkeys(self.agents, 0)
        following = self.agents[(self.agents.index(mover) + 1) % len(self.agents)]
        if self.terminations[mover] or self.truncations[mover]:
            assert action is None
            self.agents.remove(mover)
        else:
            assert self.action_space(mover).contains(action)
            self.moves += 1
            self.move(mover, action)
        for agent, reward in self.rewards.items():
            self._cumulative_rewards[agent] += reward
        self.agent_selection = following

    def end(self, winner):
        self.rewards = {agent: 1 if agent == winner else -1 for agent in self.agents}
        self.terminations = dict.fromkeys(self.agents, True)

    def close(self):
        pass


class FirstWins(Game):
    def move(self, mover, action):
        if self.moves == 3:
            self.end("p0")


class Tolls(Game):
    """Move m pays its mover m plus the action's tenth, and the others 100·m. It ends at move 7.

    The third player is out after move 3. With `truncate`, a time limit ends the game.
    """

    players = 3

    def __init__(self, truncate=False):
        super().__init__()
        self.truncate = truncate

    def move(self, mover, action):
        living = [agent for agent in self.agents if not self.terminations[agent]]
        self.rewards |= dict.fromkeys(living, 100 * self.moves) | {mover: self.moves + action / 10}
        if self.moves == 3:
            self.terminations["p2"] = True
        if self.moves == 7:
            (self.truncations if self.truncate else self.terminations).update(p0=True, p1=True)


class Nim(Game):
    """Take 1 to 3 of 5 to 10 sticks, and win by taking the last. Too many is an error."""

    choices = 3

    def __init__(self, mask="observation"):
        super().__init__()
        self.mask = mask
        if mask == "method":
            self.action_masks = self.allowed

    def observation_space(self, agent):
        sticks = gym.spaces.Discrete(11)
        if self.mask != "observation":
            return sticks
        return gym.spaces.Dict(observation=sticks, action_mask=gym.spaces.MultiBinary(3))

    def reset(self, seed=None, options=None):
        super().reset(seed)
        self.sticks = int(self.rng.integers(5, 11))
        self.inform()

    def allowed(self):
        return (np.arange(1, 4) <= self.sticks).astype(np.int8)

    def inform(self):
        if self.mask == "info":
            self.infos = {agent: {"action_mask": self.allowed()} for agent in self.agents}

    def observe(self, agent):
        if self.mask != "observation":
            return self.sticks
        return {"observation": self.sticks, "action_mask": self.allowed()}

    def move(self, mover, action):
        self.sticks -= action + 1
        assert self.sticks >= 0, "an illegal move"
        self.inform()
        if not self.sticks:
            self.end(mover)


class Secrets(Game):
    """Each player is shown a card at their first turn only, and scores by naming it at the next."""

    def reset(self, seed=None, options=None):
        super().reset(seed)
        self.cards = dict(zip(self.agents, self.rng.integers(2, size=2).tolist(), strict=True))

    def observe(self, agent):
        first = self.moves < 2
        return np.float32([first * (2 * self.cards[agent] - 1), first])

    def move(self, mover, action):
        if self.moves > 2:
            self.rewards[mover] = int(action == self.cards[mover])
        if self.moves == 4:
            self.terminations = dict.fromkeys(self.agents, True)


class Chorus(Game):
    """A cooperative game of four moves. A move with action 1 gives every player a reward of 1."""

    def move(self, mover, action):
        self.rewards = dict.fromkeys(self.agents, int(action))
        if self.moves == 4:
            self.terminations = dict.fromkeys(self.agents, True)
