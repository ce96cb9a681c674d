"""Envs with unusual spaces. A quiz shows a random cue, and rewards the matching answer with 1."""

import time
from copy import deepcopy

import gymnasium as gym
import numpy as np
from gymnasium import spaces


def named(name):
    return f"{__file__}:{name}"


class Quiz(gym.Env):
    """Episodes are one step long. No fixed answer suits more than one of the cues."""

    cues = 4
    action_space = spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue = int(self.np_random.integers(self.cues))
        return self.show(self.cue), self.info()

    def step(self, action):
        assert self.action_space.contains(action), action
        return self.show(0), float(self.score(action)), True, False, {}

    def score(self, action):
        return action == self.cue

    def info(self):
        return {}


class Nested(Quiz):
    """Each of the cue's three bits is in a leaf of another kind."""

    cues = 8
    action_space = spaces.Discrete(8, start=-3)
    observation_space = spaces.Dict(
        flag=spaces.MultiBinary(1),
        deep=spaces.Tuple(
            [spaces.MultiDiscrete([3, 2], start=[5, -1]), spaces.Box(900, 1100, (), np.float64)]
        ),
    )

    def show(self, cue):
        deep = np.array([7, (cue >> 1 & 1) - 1]), np.array(1000.0 + (cue >> 2))
        return {"flag": np.int8([cue & 1]), "deep": deep}

    def score(self, action):
        return action + 3 == self.cue


class Dials(Quiz):
    observation_space = spaces.Discrete(4, start=10)
    action_space = spaces.MultiDiscrete([[4], [2]], np.int32, start=[[-7], [3]])

    def show(self, cue):
        return cue + 10

    def score(self, action):
        return action.tolist() == [[self.cue - 7], [self.cue % 2 + 3]]


class Switches(Quiz):
    cues = 8
    observation_space = action_space = spaces.MultiBinary(3)

    def show(self, cue):
        return np.int8([cue >> bit & 1 for bit in range(3)])

    def score(self, action):
        return (action != self.show(self.cue)).all()


class Lopsided(Quiz):
    cues = 2
    observation_space = spaces.Dict(cue=spaces.Discrete(2))
    action_space = spaces.Box(np.float32([2, -100]), np.float32([3, 10]))

    def show(self, cue):
        return {"cue": cue}

    def score(self, action):
        best = [[2.2, -12], [2.8, -78]][self.cue]
        return 1 - (abs(action - best) / [1, 110]).sum()  # at most 0.4 without the cue


class Picture(Quiz):
    """One corner of one channel is lit."""

    def __init__(self, first=False, box=False):
        self.first = first
        self.observation_space = spaces.Box(0, 255, (3, 8, 10) if first else (8, 10, 3), np.uint8)
        if box:
            self.action_space = spaces.Box(0, 3, (1,))

    def show(self, cue):
        image = self.np_random.integers(0, 40, (8, 10, 3), np.uint8)
        image[cue // 2 * 5 :, cue % 2 * 7 :, 1][:3, :3] = 255
        return image.transpose(2, 0, 1) if self.first else image

    def score(self, action):
        if isinstance(self.action_space, spaces.Box):
            return 1 - abs(action[0] - self.cue)  # at most 0 without the cue
        return action == self.cue


class Masked(Quiz):
    """Only the cue's answer and one other are legal."""

    def __init__(self, in_info=False):
        self.in_info, self.observation_space = in_info, spaces.Discrete(4)
        if not in_info:
            self.observation_space = spaces.Dict(
                cue=spaces.Discrete(4), action_mask=spaces.Box(0, 1, (4,))
            )

    def show(self, cue):
        self.mask = np.zeros(4, np.float32)
        self.mask[[cue, (cue + self.np_random.integers(1, 4)) % 4]] = 1
        return cue if self.in_info else {"cue": cue, "action_mask": self.mask}

    def info(self):
        return {"action_mask": self.mask} if self.in_info else {}

    def step(self, action):
        if not self.mask[action]:
            raise ValueError(f"illegal action {action}")
        return super().step(action)


class Kitchen(gym.Env):
    """Each observation part encodes the step in an array that is reused. The mask also changes."""

    observation_space = spaces.Dict(
        camera=spaces.Box(0, 255, (9, 9, 1), np.uint8),
        arm=spaces.Tuple([spaces.Discrete(9, start=-1), spaces.Box(-9, 9, (2,), np.float64)]),
    )
    action_space = spaces.MultiDiscrete([3, 2], start=[-1, 4])

    def __init__(self, nan_at=None):
        self.nan_at, self.camera, self.angles = nan_at, np.zeros((9, 9, 1), np.uint8), np.zeros(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.observe()

    def step(self, action):
        assert self.action_space.contains(action), action
        assert action[0] + 1 == self.time % 3, "illegal"
        self.time += 1
        obs, info = self.observe()
        return obs, 1.0, False, self.time == 3, info

    def observe(self):
        self.camera[:] = 200 + self.time
        self.angles[:] = np.nan if self.time == self.nan_at else self.time + 1e-12
        mask = np.int8(np.arange(3) == self.time % 3), np.int8([1, 1])
        return {"camera": self.camera, "arm": (self.time - 1, self.angles)}, {"action_mask": mask}


def kitchens(num_envs, mode):
    def kitchen():  # Gymnasium's same-step reset would itself overwrite the final observation
        return gym.wrappers.TransformObservation(Kitchen(), deepcopy, None)

    return gym.vector.SyncVectorEnv([kitchen] * num_envs, copy=False, autoreset_mode=mode)


class Jittery(gym.Wrapper):
    """CartPole, with steps of uneven length."""

    def __init__(self):
        super().__init__(gym.make("CartPole-v1"))

    def step(self, action):
        time.sleep(self.np_random.exponential(0.001))
        return self.env.step(action)


class Guests:
    """PettingZoo's parallel API. One agent joins late, and another leaves early."""

    possible_agents = ("host", "early", "late")

    def observation_space(self, agent):
        return gym.spaces.Box(-1, 1, (2,))

    def action_space(self, agent):
        return gym.spaces.Discrete(3)

    def reset(self, seed=None, options=None):
        self._rng = np.random.default_rng(seed) if seed is not None else self._rng
        self._age, self.agents = 0, ["host", "early"]
        return self._observe(self.agents), {}

    def step(self, actions):
        time.sleep(self._rng.exponential(0.0005))
        self._age += 1
        seen = self.agents + ["late"] * (self._age == 3)
        ended = {agent: self._age == (6 if agent == "early" else 11) for agent in seen}
        self.agents = [agent for agent in seen if not ended[agent]]
        return self._observe(seen), dict.fromkeys(seen, 1.0), ended, dict.fromkeys(seen, False), {}

    def close(self):
        pass

    def _observe(self, agents):
        return {agent: self._rng.uniform(-1, 1, 2).astype(np.float32) for agent in agents}


class Recall(gym.Env):
    """The fourth action must be the first observation."""

    observation_space, action_space = gym.spaces.Discrete(3), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._cue, self._age = int(self.np_random.integers(2)), 0
        return self._cue, {}

    def step(self, action):
        self._age += 1
        over = self._age == 4
        return 2, float(over and action == self._cue), over, False, {}
