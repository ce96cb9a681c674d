"""Turns the ENV argument into an adapter, in whichever process needs envs."""

import importlib
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import gymnasium as gym

from rollbench.actors import synthetic
from rollbench.actors.envs.adapter import Adapter, Env, VectorEnv
from rollbench.actors.envs.atari import Atari
from rollbench.actors.envs.envpool import EnvPool
from rollbench.actors.envs.factory import Factory
from rollbench.actors.envs.registered import Registered
from rollbench.core.user_code import UserCode, names_a_file


@dataclass(frozen=True)
class EnvSource:
    """A picklable recipe. `resolve` makes one that also works in other processes."""

    name: str
    kwargs: dict[str, Any]
    import_path: tuple[str, ...]
    code: UserCode | None = None
    registered: Registered | None = None  # carried, since only the caller may have registered it

    @classmethod
    def resolve(cls, name: str, kwargs: dict[str, Any]) -> "EnvSource":
        synthetic.register()
        folders = tuple(dict.fromkeys(str(Path(folder).resolve()) for folder in [*sys.path, "."]))
        if name.endswith(".py") or names_a_file(name):
            return cls(name, kwargs, folders, UserCode.resolve(name, "ENV"))
        if ":" in name or name.startswith("ALE/"):
            return cls(name, kwargs, folders)
        return cls(name, kwargs, folders, registered=Registered(gym.spec(name)))

    def shipped(self) -> "EnvSource":
        return replace(self, code=self.code and self.code.shipped())

    def make(self) -> Env:
        return self.adapter().make(self.kwargs)

    def make_native(self, count: int) -> VectorEnv:
        return self.adapter().make_native(count, self.kwargs)

    def adapter(self) -> Adapter:
        sys.path.extend(folder for folder in self.import_path if folder not in sys.path)
        if self.registered:
            return self.registered
        if self.code:
            return Factory(self.name, self.code.load())
        where, _, what = self.name.rpartition(":")
        if where == "envpool":
            return EnvPool(what)
        if what.startswith("ALE/") and where in ("", "ale_py"):
            return Atari(what)
        importlib.import_module(where)
        return Registered(gym.spec(what))
