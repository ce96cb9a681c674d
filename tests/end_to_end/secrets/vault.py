"""An env, a wrapper and an algorithm that need their secrets, and are careless with them."""

import os

import gymnasium as gym

from rollbench.actors.envs.synthetic import Synthetic

# These secrets are made up. They share a prefix, so that one search finds any of them.
MARK = "zq7x"
KEY, PASSWORD, IN_URL, FROM_VARIABLE = (f"{MARK}-{n}" for n in ("key", "pass", "url", "variable"))
OTHER_KEY, WRAPPERS, ALGORITHMS = (f"{MARK}-{n}" for n in ("other", "wrapper", "algorithm"))
URL = f"https://ada:{IN_URL}@sim.invalid/maps"


class Vault(Synthetic):
    """An env that refuses wrong credentials. With OTHER_KEY, it fails after some steps."""

    def __init__(
        self, API_Key, login, url, greeting, max_tokens, breaks_after=None, secret_greeting=None
    ):
        super().__init__(episode_length=5)
        given = [API_Key, login["password"], url, greeting or secret_greeting, max_tokens]
        os.write(2, f"connecting with {given}\n".encode())
        if given[1:] != [PASSWORD, URL, FROM_VARIABLE, 512] or API_Key not in (KEY, OTHER_KEY):
            raise PermissionError(f"the server refused {' and '.join(map(str, given))}")
        self._key, self._left = API_Key, breaks_after if API_Key == OTHER_KEY else None

    def step(self, action):
        if self._left is not None:
            self._left -= 1
            if self._left < 0:
                raise ConnectionError(f"{self._key} has expired")
        return super().step(action)


class Login(gym.Wrapper):
    def __init__(self, env, token, retries=0):
        super().__init__(env)
        if token != WRAPPERS:
            raise PermissionError(f"{token} is wrong")


class Reporting:
    acts_like = "ppo"

    def __init__(self, policy, options, wandb_api_key):
        self.policy = policy
        if wandb_api_key != ALGORITHMS:
            raise PermissionError(f"{wandb_api_key} is wrong")

    def update(self, batch):
        return batch.rewards
