"""Creates gymnax envs, which JAX steps as one batch."""

from dataclasses import dataclass
from typing import Any

from rollbench.actors.envs.adapter import Adapter, require
from rollbench.core.errors import BadInput


@dataclass(frozen=True)
class Gymnax(Adapter):
    """Creates the env that the user names as `gymnax:Id`.

    The prefix is required because many gymnax ids are also Gymnasium ids.
    """

    name: str

    def make(self, kwargs: dict[str, Any]) -> object:
        raise BadInput("gymnax makes vector envs: use --vectorization native")

    def make_native(self, count: int, kwargs: dict[str, Any]) -> object:
        env, parameters = require("gymnax", "gymnax").make(self.name, **kwargs)
        wrappers = require("gymnax.wrappers.gym", "gymnax")
        envs = wrappers.GymnaxToVectorGymWrapper(env, count, parameters)
        envs.metadata = {"autoreset_mode": "SameStep"}
        return envs
