"""Gives a batch of functional JAX envs the API of a Gymnasium vector env."""

from typing import Any

import jax
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space

from rollbench.actors.envs.on_jax.batch import Batch, BatchState
from rollbench.actors.envs.tensor_envs import MOVERS, TensorEnvs
from rollbench.core.errors import BadInput


class JaxEnvs(TensorEnvs):
    """Steps a `Batch` once for each call, and returns NumPy arrays.

    In a game, the rewards are `[envs, players]`, and `info[MOVERS]` says whose turn it is.
    """

    library = "jax"
    state: BatchState

    def __init__(self, batch: Batch, count: int, device: str) -> None:
        self.batch, self.num_envs, self.players = batch, count, batch.env.players
        self.adapted_env = batch.env.inner
        self.metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}
        self.single_observation_space = batch.observation_space
        self.single_action_space = batch.env.action_space
        self.observation_space = batch_space(self.single_observation_space, count)
        self.action_space = batch_space(self.single_action_space, count)
        try:
            self.device = jax.devices(None if device == "auto" else device)[0]
        except RuntimeError as error:
            raise BadInput(
                f"--env-device {device} needs a build of JAX for that device, such as "
                f"`pip install 'jax[cuda12]'`. JAX says: {error}"
            ) from None

    @property
    def device_kind(self) -> str:
        return "cuda" if self.device.platform == "gpu" else str(self.device.platform)

    def compile_step(self) -> None:
        self.batch.step(self.state, self.action_space.sample())

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
        super().reset(seed=seed)
        key = jax.random.PRNGKey(self.np_random.integers(2**31))
        self.state = self.batch.reset(jax.device_put(key, self.device), self.num_envs)
        obs, movers = jax.device_get((self.state.obs, self.state.movers))
        return obs, {MOVERS: movers}

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        self.state, outcome = self.batch.step(self.state, actions)
        obs, movers, outcome = jax.device_get((self.state.obs, self.state.movers, outcome))
        info = {MOVERS: movers, "final_obs": outcome.final_obs}
        return obs, outcome.rewards, outcome.terminated, outcome.truncated, info
