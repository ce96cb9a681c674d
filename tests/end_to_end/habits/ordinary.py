"""Common kinds of env that an RL tool can silently get wrong. Each states its correct score."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv

BLANK = np.zeros(1, np.float32)


def named(name):
    return f"{__file__}:{name}"


class Timed(gym.Env):
    """An episode of `length` steps, whose observation tells nothing."""

    observation_space = spaces.Box(0, 1, (1,))
    action_space = spaces.Discrete(2)
    length, episode = 5, -1

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age, self.episode = 0, self.episode + 1
        return self.observe(), {}

    def step(self, action):
        reward = float(self.reward(action))
        self.age += 1
        return self.observe(), reward, self.age == self.length, False, self.info()

    def observe(self):
        return BLANK

    def reward(self, action):
        return 1

    def info(self):
        return {}


class Berths(Timed):
    """One berth in each of two quays is free, and docking at both pays 1. With masks it scores 5.

    Until `crowded_from` steps into an episode, every berth is free.
    """

    def __init__(self, several=False, crowded_from=0):
        self.sizes = [4, 3] if several else [6]
        self.action_space = spaces.MultiDiscrete(self.sizes) if several else spaces.Discrete(6)
        self.crowded_from = crowded_from

    def observe(self):
        roomy = self.age < self.crowded_from
        self.free = [(np.arange(n) == self.np_random.integers(n)) | roomy for n in self.sizes]
        return BLANK

    def reward(self, action):
        return all(free[choice] for free, choice in zip(self.free, np.ravel(action), strict=True))


class BerthsByMethod(Berths):
    def action_masks(self):
        assert self.age < self.length, "the episode is over"
        return np.concatenate(self.free).tolist()


class BerthsByInfo(Berths):
    """Returns a mask in `info` only while some berth is taken, and therefore never at a reset."""

    def __init__(self, crowded_from=1, length=5):
        super().__init__(crowded_from=crowded_from)
        self.length = length

    def info(self):
        return {"action_mask": self.free[0]} if self.age >= self.crowded_from else {}


class Harbourmaster(gym.Wrapper):
    def action_masks(self):
        return self.unwrapped.free  # a list with an array for each choice


def wrapped_berths():
    return gym.wrappers.TimeLimit(Harbourmaster(Berths(several=True)), 100)


def vector_of(num_envs, name, mode="SameStep"):
    return SyncVectorEnv([globals()[name]] * num_envs, autoreset_mode=mode)


def vec_env_of(n_envs, name):
    from stable_baselines3.common.vec_env import DummyVecEnv

    return DummyVecEnv([globals()[name]] * n_envs)


class Gauge(Timed):
    """Say whether the reading is above its centre. It scores 5 in any units."""

    def __init__(self, centre, spread, dtype, discrete=True, nested=False, prize=1):
        self.prize = prize
        self.centre, self.spread, self.dtype, self.nested = centre, spread, dtype, nested
        reading = spaces.Box(-1e18, 1e18, (1,), dtype)
        self.observation_space = spaces.Dict(at=reading, age=spaces.Discrete(6))
        if not nested:
            self.observation_space = reading
        self.action_space = spaces.Discrete(2) if discrete else spaces.Box(-1, 1, (1,))

    def observe(self):
        self.high = int(self.np_random.integers(2))
        offset = (2 * self.high - 1) * self.np_random.uniform(0.2, 1)
        reading = np.array([self.centre + self.spread * offset]).astype(self.dtype)
        return {"at": reading, "age": self.age} if self.nested else reading

    def reward(self, action):
        return self.prize * ((np.sum(action) > 0) == self.high)


class Hardening(Timed):
    """A curriculum: a step pays 2 in a copy's first 20 episodes, and 1 after that. It scores 5."""

    def reward(self, action):
        return 2 if self.episode < 20 else 1


class HardeningBatch(gym.vector.VectorEnv):
    """The Hardening curriculum as a vector env, whose reset() restarts the curriculum."""

    single_observation_space, single_action_space = Timed.observation_space, Timed.action_space

    def __init__(self, num_envs):
        self.num_envs, self.metadata = num_envs, {"autoreset_mode": AutoresetMode.SAME_STEP}
        self.obs = np.zeros((num_envs, 1), np.float32)

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return self.obs, {}

    def step(self, actions):
        rewards = np.full(self.num_envs, 2 if self.steps < 100 else 1)
        self.steps += 1
        over = np.full(self.num_envs, self.steps % 5 == 0)
        return self.obs, rewards, over, ~over & over, {"final_obs": self.obs}


class Syllabus(Timed):
    """It works through 25 problems in order, each worth its number, with noise. It scores 12."""

    length = 1

    def __init__(self, problems=25):
        self.problems = problems

    def reward(self, action):
        return self.episode % self.problems + self.np_random.normal(0, 0.3)


class Arcade(Timed):
    """A game of nine steps and three lives, which scores 450."""

    length = 9

    def reward(self, action):
        return 50

    def info(self):
        return {"lives": 3 - self.age // 3}


class EpisodicLife(gym.Wrapper):
    """Each life is an episode with clipped rewards, so the learner sees a return of 3."""

    game_over = True

    def reset(self, **kwargs):
        return self.env.reset(**kwargs) if self.game_over else (BLANK, {})

    def step(self, action):
        obs, _, self.game_over, _, info = self.env.step(action)
        return obs, 1.0, self.unwrapped.age % 3 == 0, False, info


def arcade():
    return EpisodicLife(gym.wrappers.RecordEpisodeStatistics(Arcade()))


def scaled_arcade():
    recorded = gym.wrappers.RecordEpisodeStatistics(Arcade())
    return gym.wrappers.TransformReward(recorded, lambda reward: reward / 100)


class Fragile(gym.Wrapper):
    """Ends every other episode early, outside the score recorder. The correct score is 250."""

    def __init__(self):
        super().__init__(gym.wrappers.RecordEpisodeStatistics(Arcade()))

    def step(self, action):
        obs, reward, over, cut, info = self.env.step(action)
        return obs, reward, over or self.unwrapped.episode % 2 == 0, cut, info


class Penalties(Timed):
    """The keeper dives where the last shot went. A policy that draws its shots scores 4.5."""

    length = 10

    def reward(self, action):
        scored, self.last = self.age > 0 and action != self.last, action
        return scored


class NativeSeed(Timed):
    def reset(self, *, seed=None, options=None):
        assert seed is None or 0 <= seed < 2**31, f"{seed} is no C int"
        return super().reset(seed=seed)


class Disconnected(Timed):
    def close(self):
        raise BrokenPipeError("the simulator has left")


class Team:
    """A PettingZoo parallel env of six steps. The runner is done after its first."""

    possible_agents = ("runner", "keeper")

    def __init__(self, stays_listed=False, paid_later=False, length=6):
        self.stays_listed, self.paid_later, self.length = stays_listed, paid_later, length

    def observation_space(self, agent):
        return spaces.Box(-1, 1, (1,))

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        if seed is not None:
            self.rng = np.random.default_rng(seed)
        self.agents, self.age, self.cue = list(self.possible_agents), 0, self.rng.integers(2)
        return {"runner": BLANK + 2 * self.cue - 1, "keeper": BLANK}, {}

    def step(self, actions):
        assert list(actions) == self.agents
        self.age += 1
        if self.age == 1:
            self.right = actions["runner"] == self.cue
        over = self.age == self.length
        done = {agent: over or agent == "runner" for agent in self.agents}
        rewards = {"runner": 8.0 * self.right} if self.paid_later and over else {}
        if over or not self.stays_listed:
            self.agents = [agent for agent in self.agents if not done[agent]]
        return dict.fromkeys(done, BLANK), rewards, done, {}, {}

    def close(self):
        pass
