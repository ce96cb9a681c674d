"""Small simulators with the APIs of Isaac Lab, ManiSkill and rsl_rl.

Each moves a point towards the origin, overwrites its tensors in place, and has a time limit.
"""

import gymnasium as gym
import numpy as np
import torch
from gymnasium.vector.utils import batch_space

LIMIT, STRIDE = 10, 0.2
POINT = gym.spaces.Box(-np.inf, np.inf, (2,))


class Points:
    def __init__(self, num_envs, device="cpu"):
        self.num_envs, self.device = num_envs, device
        self.place = torch.randn(num_envs, 2, device=device)
        self.age = torch.zeros(num_envs, device=device)
        self.rewards = torch.zeros(num_envs, device=device)

    def scatter(self):
        self.place.normal_()
        self.age.zero_()

    def move(self, actions, resets=True):
        """Return the final places, and the flags for termination and for truncation."""
        self.place += STRIDE * actions.clamp(-1, 1)
        self.age += 1
        final = self.place.clone()
        self.rewards.copy_(-final.norm(dim=1))
        fallen, out_of_time = final[:, 0] > 2.5, self.age >= LIMIT
        done = (fallen | out_of_time) & resets
        self.place.copy_(torch.where(done[:, None], torch.randn_like(final), final))
        self.age *= ~done
        return final, fallen, out_of_time


class IsaacLike(Points, gym.Env):
    def __init__(self, num_envs, device="cpu"):
        super().__init__(num_envs, device)
        self.single_observation_space = gym.spaces.Dict(policy=POINT, critic=POINT)
        self.single_action_space = POINT
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(POINT, num_envs)

    def reset(self, *, seed=None, options=None):
        self.scatter()
        return self.groups(self.place), {}

    def step(self, action):
        final, *flags = self.move(action)
        return self.groups(self.place), self.rewards, *flags, {"final_obs": self.groups(final)}

    def groups(self, place):
        return {"policy": place, "critic": -place}


class ManiSkillLike(Points, gym.vector.VectorEnv):
    single_observation_space = single_action_space = POINT

    def __init__(self, num_envs):
        super().__init__(num_envs)
        self.metadata = {"autoreset_mode": gym.vector.AutoresetMode.SAME_STEP}

    def reset(self, *, seed=None, options=None):
        self.scatter()
        return self.place, {}

    def step(self, actions):
        final, fallen, out_of_time = self.move(actions)
        done = fallen | out_of_time
        info = {"final_observation": final, "_final_observation": done} if done.any() else {}
        return self.place, self.rewards, fallen, out_of_time, info


class RslRlLike(Points):
    num_actions = 2

    def get_observations(self):
        return {"policy": self.place, "critic": -self.place}

    def step(self, actions):
        final, fallen, out_of_time = self.move(actions)
        extras = {"time_outs": out_of_time & ~fallen, "final_obs": {"policy": final}}
        return self.get_observations(), self.rewards, (fallen | out_of_time).long(), extras


class TakesNumpy(ManiSkillLike):
    def step(self, actions):
        return super().step(torch.from_numpy(actions))


class NeverResets(IsaacLike):
    def step(self, action):
        _, *flags = self.move(action, resets=False)
        return self.groups(self.place), self.rewards, *flags, {}


class RewardElsewhere(IsaacLike):
    def step(self, action):
        obs, rewards, *others = super().step(action)
        return obs, rewards.to("meta"), *others


class LosesAColumn(IsaacLike):
    """Returns observations of the wrong shape, but only in a batch as large as a run's."""

    def groups(self, place):
        late = self.num_envs > 1 and self.age.max() > 2
        return {"policy": place[:, :1] if late else place}


class Hungry(IsaacLike):
    """Asks for more memory than any machine has, if there are more than 32 envs."""

    def __init__(self, num_envs):
        super().__init__(num_envs)
        self.contacts = torch.empty(2**50 if num_envs > 32 else 1)


class DoubledRewards(gym.Wrapper):
    def step(self, action):
        obs, rewards, *others = self.env.step(action)
        return obs, rewards.mul(2), *others
