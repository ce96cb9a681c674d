"""Small envs with common habits, written from the documentation alone, with known right values."""

import struct
import time
from typing import ClassVar

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils import wrappers
from pettingzoo.utils.conversions import turn_based_aec_to_parallel


class Shelves(gym.Env):
    """Each of four steps pays the sum of a shelf's number and a bin's number.

    The top shelf and the top bin are shut on odd steps, and choosing either raises an error.
    The best return is 5 + 3 + 5 + 3, which is 16.
    """

    observation_space = spaces.Discrete(2)
    action_space = spaces.MultiDiscrete([3, 4])

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return 0, {}

    def step(self, action):
        shelf, box = action
        if self.t % 2 and (shelf == 2 or box == 3):
            raise ValueError("that one is shut")
        self.t += 1
        return self.t % 2, int(shelf + box), self.t == 4, False, {}


class ShelfMasks(gym.Wrapper):
    """This wrapper gives the mask of Shelves as one list, and leaves its best return at 16."""

    def action_masks(self):
        top = self.unwrapped.t % 2 == 0
        return [True, True, top, True, True, True, top]


def shelves():
    """The mask's wrapper lies under another wrapper. The best return is 16."""
    return gym.wrappers.TimeLimit(ShelfMasks(Shelves()), 50)


class Errands(gym.Env):
    """Four errands pay 1, 2, 3 and 4, and running one twice raises an error.

    Only step() gives a mask. Every policy that obeys it has a return of 10.
    """

    def __init__(self):
        self.observation_space = spaces.Box(0, 4, (1,))
        self.action_space = spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        self.todo = np.ones(4, np.int8)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        assert self.todo[action], "that errand was run already"
        self.todo[action] = 0
        done = 4 - self.todo.sum()
        return np.float32([done]), action + 1, done == 4, False, {"action_mask": self.todo}


def errands_vector(num_envs=4):
    """The step that resets a copy has no mask for it. The return is still 10."""
    return gym.vector.SyncVectorEnv([Errands] * num_envs)


class Boiler(gym.Env):
    """The valve must follow a pressure near 101,325 Pa, which is seen beside a leak in m³/s.

    Each of five steps costs the valve's distance from the right setting, so the best return is 0.
    A policy that cannot read the pressure gets -2.5 at best.
    """

    observation_space = spaces.Box(np.float32([9e4, 0]), np.float32([11e4, 1e-5]))
    action_space = spaces.Box(0.0, 100.0, (1,))

    def look(self):
        self.excess = self.np_random.uniform(-1, 1)
        return np.float32([101325 + 400 * self.excess, self.np_random.uniform(0, 1e-6)])

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.look(), {}

    def step(self, action):
        cost = abs((action[0] - 50) / 50 - self.excess)
        self.t += 1
        return self.look(), -cost, self.t == 5, False, {}


class Relief(Boiler):
    """Each of five steps pays 1 if the valve is open just when the pressure is over 101,325 Pa.

    The best return is 5. A policy that cannot read the pressure gets 2.5.
    """

    action_space = spaces.Discrete(2)

    def step(self, action):
        right = action == (self.excess > 0)
        self.t += 1
        return self.look(), float(right), self.t == 5, False, {}


class Stamps(gym.Env):
    """Each of four steps pays 1 for telling a stamp from the one after it.

    Both stamps round to the same float32. The best return is 4, and a guess gets 2.
    """

    action_space = spaces.Discrete(2)

    def __init__(self, dtype="float64", first=1_700_000_000):
        self.dtype, self.first = np.dtype(dtype), first
        self.observation_space = spaces.Box(0, 2 * first, (1,), self.dtype.type)

    def stamp(self, late):
        return np.array([self.first + late], self.dtype)

    def look(self):
        self.late = int(self.np_random.integers(2))
        return self.stamp(self.late)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.look(), {}

    def step(self, action):
        right = action == self.late
        self.t += 1
        return self.look(), float(right), self.t == 4, False, {}


class School(gym.Env):
    """A copy's first 15 episodes return 10, and all its later ones return 2, whatever is done.

    After some training the right score is 2, so a target of 9 is not met.
    """

    observation_space = spaces.Box(0, 1, (1,))
    action_space = spaces.Discrete(2)
    episodes = 0

    def reset(self, seed=None, options=None):
        self.episodes += 1
        self.t = 0
        return [0.0], {}

    def step(self, action):
        self.t += 1
        return [self.t / 2], 5 if self.episodes <= 15 else 1, self.t == 2, False, {}


class Workbook(gym.Env):
    """Each reset takes the next of 50 problems, and a seeded reset goes back to the first.

    Problem i returns i, whatever is done, so the mean over the list is 24.5. If the problems are
    uneven, the later ones take more steps. A list of any other length n has a mean of (n - 1) / 2.
    """

    observation_space = spaces.Box(0, np.inf, (1,))
    action_space = spaces.Discrete(2)

    def __init__(self, uneven=False, problems=50):
        self.uneven, self.problems = uneven, problems
        self.problem = -1

    def reset(self, seed=None, options=None):
        self.problem = 0 if seed is not None else (self.problem + 1) % self.problems
        self.left = 1 + self.problem // 10 if self.uneven else 3
        return np.float32([self.problem]), {}

    def step(self, action):
        self.left -= 1
        done = self.left == 0
        return np.float32([self.problem]), self.problem * done, done, False, {}


class Cabinet(gym.Env):
    """A game has three lives, and each step scores 25. With lives of four steps it scores 300."""

    observation_space = spaces.Box(0, 255, (4,), np.uint8)
    action_space = spaces.Discrete(3)

    def __init__(self, life=4):
        self.life = life

    def reset(self, seed=None, options=None):
        self.t, self.lives = 0, 3
        return np.zeros(4, np.uint8), {}

    def step(self, action):
        self.t += 1
        self.lives = 3 - self.t // self.life
        return np.full(4, self.t % 256, np.uint8), 25.0, self.lives == 0, False, {}


class OneLife(gym.Wrapper):
    """A lost life ends the episode, and only a lost game resets the env. The score is unchanged."""

    over = True

    def reset(self, **kwargs):
        if self.over:
            self.obs, _ = self.env.reset(**kwargs)
        self.lives = self.unwrapped.lives
        return self.obs, {}

    def step(self, action):
        self.obs, reward, terminated, truncated, info = self.env.step(action)
        self.over = terminated or truncated
        return self.obs, reward, self.unwrapped.lives < self.lives, truncated, info


def arcade(life=4):
    """The game's own score is 75 times a life's steps, and the learner sees 1 for each step.

    By default that is a score of 300, and a return of 4 for each life.
    """
    env = OneLife(gym.wrappers.RecordEpisodeStatistics(Cabinet(life)))
    return gym.wrappers.TransformReward(env, np.sign)


class Corridor(gym.Env):
    """Three cells look alike, and the middle one swaps left and right. Each step costs 1.

    A policy that always goes one way never arrives, and gets -60 at the time limit. One that goes
    right 59% of the time gets about -11.7, and a fair coin gets about -12.
    """

    observation_space = spaces.Box(0, 1, (1,))
    action_space = spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.cell = self.t = 0
        return np.ones(1, np.float32), {}

    def step(self, action):
        way = 1 if action else -1
        self.cell = max(0, self.cell + (-way if self.cell == 1 else way))
        self.t += 1
        return np.ones(1, np.float32), -1, self.cell == 3, self.t == 60, {}


class Candles(ParallelEnv):
    """Three candles burn for 2, 4 and 6 steps, and stay in `agents` once they are out.

    A burning candle earns 1 a step. An episode has 6 env steps and 12 samples, and its return is 4.
    """

    metadata: ClassVar = {"name": "candles"}
    possible_agents: ClassVar = ["short", "middle", "tall"]
    wax: ClassVar = {"short": 2, "middle": 4, "tall": 6}

    def observation_space(self, agent):
        return spaces.Box(0, 6, (1,))

    def action_space(self, agent):
        return spaces.Discrete(2)

    def look(self):
        return {a: np.float32([max(0, self.wax[a] - self.t)]) for a in self.agents}

    def reset(self, seed=None, options=None):
        self.agents, self.t = self.possible_agents[:], 0
        return self.look(), {a: {} for a in self.agents}

    def step(self, actions):
        assert set(actions) == set(self.agents)
        self.t += 1
        rewards = {a: float(self.t <= self.wax[a]) for a in self.agents}
        out = {a: self.t >= self.wax[a] for a in self.agents}
        return self.look(), rewards, out, dict.fromkeys(out, False), {a: {} for a in out}


class Orchard(ParallelEnv):
    """The planter acts once and leaves. The keeper stays for five steps, and earns nothing.

    At the end the planter is paid 10 if it planted what the soil suits. The best return, as a mean
    over both agents, is 5. A policy that never hears of the payment gets 2.5.
    """

    metadata: ClassVar = {"name": "orchard"}
    possible_agents: ClassVar = ["planter", "keeper"]

    def observation_space(self, agent):
        return spaces.Discrete(3)

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        if seed is not None or not hasattr(self, "rng"):
            self.rng = np.random.default_rng(seed)
        self.agents, self.t, self.soil = self.possible_agents[:], 0, int(self.rng.integers(2))
        return {"planter": self.soil, "keeper": 2}, {a: {} for a in self.agents}

    def step(self, actions):
        self.t += 1
        if self.t == 1:
            self.crop = 10.0 * (actions["planter"] == self.soil)
        here = self.agents
        rewards = dict.fromkeys(here, 0.0)
        if self.t == 5:
            rewards["planter"] = self.crop
        done = {a: a == "planter" or self.t == 5 for a in here}
        self.agents = [a for a in here if not done[a]]
        infos = {a: {} for a in here}
        return dict.fromkeys(here, 2), rewards, done, dict.fromkeys(here, False), infos


class Calls(AECEnv):
    """Three players call the card that they are shown, for two rounds.

    One of the two wrong calls is masked. A right call takes 1 from each rival at once, and the
    first in a turn earns another call. A perfect player makes four right calls, which pay 8. A
    random one makes 1.5 on average. So a perfect player gets 5 against two random ones, and
    exactly 0 against two perfect ones.
    """

    metadata: ClassVar = {"name": "calls", "render_modes": []}
    render_mode = None
    moves = 0

    def __init__(self, cards=3):
        super().__init__()
        self.cards = cards
        self.possible_agents = ["ann", "bob", "cy"]
        self.rng = np.random.default_rng()
        self.seen = spaces.Dict(
            observation=spaces.Box(0, 1, (cards + 1,), np.int8),
            action_mask=spaces.Box(0, 1, (cards,), np.int8),
        )
        self.said = spaces.Discrete(cards)

    def observation_space(self, agent):
        return self.seen

    def action_space(self, agent):
        return self.said

    def deal(self):
        self.card, self.decoy = self.rng.permutation(self.cards)[:2]

    def observe(self, agent):
        seen, mask = np.zeros(self.cards + 1, np.int8), np.zeros(self.cards, np.int8)
        if agent == self.agent_selection:
            seen[self.card], seen[-1] = 1, self.again
            mask[[self.card, self.decoy]] = 1
        return {"observation": seen, "action_mask": mask}

    def reset(self, seed=None, options=None):
        if seed is not None:
            self.rng = np.random.default_rng(seed)
        self.agents = self.possible_agents[:]
        self.rewards = dict.fromkeys(self.agents, 0)
        self._cumulative_rewards = dict.fromkeys(self.agents, 0)
        self.terminations = dict.fromkeys(self.agents, False)
        self.truncations = dict.fromkeys(self.agents, False)
        self.infos = {a: {} for a in self.agents}
        self.turn, self.again, self.agent_selection = 0, False, "ann"
        self.deal()

    def step(self, action):
        agent = self.agent_selection
        if self.terminations[agent]:
            self._was_dead_step(action)
            return
        assert action in (self.card, self.decoy), "that call is masked"
        Calls.moves += 1
        right = int(action == self.card)
        self._cumulative_rewards[agent] = 0
        self.rewards = {a: 2 * right if a == agent else -right for a in self.agents}
        self.again = bool(right) and not self.again
        self.turn += not self.again
        if self.turn == 6:
            self.terminations = dict.fromkeys(self.agents, True)
        self.agent_selection = self.possible_agents[self.turn % 3]
        self.deal()
        self._accumulate_rewards()


def calls(**kwargs):
    """This is Calls in PettingZoo's usual wrappers. Perfect play gets 5 against random play."""
    return wrappers.OrderEnforcingWrapper(wrappers.AssertOutOfBoundsWrapper(Calls(**kwargs)))


def calls_in_parallel():
    """Each move is one sample, though three players are asked. Perfect play still gets 5."""
    return turn_based_aec_to_parallel(calls())


class Compiler(gym.Env):
    """A step takes a millisecond, and a copy pauses for a second as its first episode ends.

    The right rate is up to 1,000 steps a second, and the pause is start-up.
    """

    observation_space = spaces.Box(0, 1, (1,))
    action_space = spaces.Discrete(2)
    compiled = False

    def reset(self, seed=None, options=None):
        self.t = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.t += 1
        time.sleep(0.001)
        if self.t == 20 and not self.compiled:
            time.sleep(1)
            self.compiled = True
        return np.float32([self.t / 20]), 0.0, self.t == 20, False, {}


class Crane(gym.Env):
    """One step pays 1 for the right gear and 1 for the right lamp, less the reach's error.

    With a load the right action is gear 1, the lamp on and a reach of 18 m. Without one it is gear
    -1, the lamp off and 12 m. The best return is 2.
    """

    observation_space = spaces.Discrete(2)
    action_space = spaces.Dict(
        gear=spaces.Discrete(3, start=-1),
        arm=spaces.Tuple([spaces.Box(10, 20, (1,), np.float64), spaces.MultiBinary(1)]),
    )

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.load = int(self.np_random.integers(2))
        return self.load, {}

    def step(self, action):
        assert action in self.action_space
        reach, lamp = action["arm"]
        reward = float(action["gear"] == 2 * self.load - 1) + float(lamp[0] == self.load)
        return self.load, reward - abs(reach[0] - 12 - 6 * self.load) / 5, True, False, {}


def numbered_crane():
    """Crane's load is told by one of two int64 numbers that round to the same float32.

    The right actions are Crane's, and the best return is still 2.
    """
    space = spaces.Dict(order=spaces.Box(0, 2**41, (1,), np.int64))
    return gym.wrappers.TransformObservation(
        Crane(), lambda load: {"order": np.int64([2**40 + load])}, space
    )


class Firmware(gym.Env):
    """The seed goes into a C int, and a larger one raises an error. The return is 3."""

    observation_space = spaces.Box(0, 1, (1,))
    action_space = spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        if seed is not None:
            struct.pack("<i", seed)
        self.t = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.t += 1
        return np.zeros(1, np.float32), 1.0, self.t == 3, False, {}


def firmware_vector(num_envs=8):
    """The vector env adds each copy's number to the seed, which must still fit. The return is 3."""
    return gym.vector.SyncVectorEnv([Firmware] * num_envs)


class Viewer(Firmware):
    """Closing raises an error, because no window was ever opened. The return is 3."""

    window = None

    def close(self):
        self.window.destroy()
