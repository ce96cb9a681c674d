"""Turns the ENV argument into environments, in whichever process needs them."""

import importlib
import inspect
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from rollbench.actors import synthetic
from rollbench.actors.bundle import Bundle
from rollbench.actors.envs import extras
from rollbench.core.errors import BadInput
from rollbench.core.user_files import import_file

Env = gym.Env[Any, Any]
VectorEnv = gym.vector.VectorEnv
_Extra = extras.Atari | extras.EnvPool


@dataclass(frozen=True)
class EnvSource:
    """A picklable recipe. `resolve` makes one that also works in other processes."""

    name: str
    kwargs: dict[str, Any]
    import_path: tuple[str, ...] = ()
    registered: EnvSpec | None = None  # carried, since only the caller may have registered it
    bundle: Bundle | None = None

    @classmethod
    def resolve(cls, name: str, kwargs: dict[str, Any]) -> "EnvSource":
        synthetic.register()
        where, _, what = name.rpartition(":")
        if name.endswith(".py"):
            raise BadInput(f"name the class or factory in the file too: {name}:MyEnv")
        if where.endswith(".py"):
            file = Path(where).expanduser().resolve()
            if not file.is_file():
                raise BadInput(f"there is no file {where}")
            name = f"{file}:{what}"
        folders = dict.fromkeys(str(Path(folder).resolve()) for folder in [*sys.path, "."])
        source = cls(name, kwargs, tuple(folders))
        if where or name.startswith("ALE/"):
            return source
        extras.require_for(spec := gym.spec(name))
        return replace(source, registered=spec)

    @property
    def frames_per_sample(self) -> int:
        target = self._load()
        return target.frames_per_sample(self.kwargs) if isinstance(target, _Extra) else 1

    @property
    def has_native(self) -> bool:
        target = self._load()
        if isinstance(target, EnvSpec):
            return target.vector_entry_point is not None and not target.additional_wrappers
        return isinstance(target, _Extra) or "num_envs" in inspect.signature(target).parameters

    def shipped(self) -> "EnvSource":
        """The same source, carrying the user's code for hosts that do not have it."""
        where = self.name.rpartition(":")[0]
        return replace(self, bundle=Bundle.beside(Path(where))) if where.endswith(".py") else self

    def make(self) -> Env:
        target = self._load()
        if isinstance(target, EnvSpec):
            return gym.make(target, **{"disable_env_checker": True, **self.kwargs})
        if isinstance(target, _Extra):
            return target.make(self.kwargs)
        if self.has_native:
            raise BadInput(f"{self.name} makes a vector env: use --vectorization native")
        env = target(**self.kwargs)
        if not isinstance(env, gym.Env):
            raise BadInput(
                f"{self.name} gave a {type(env).__name__}, not a gymnasium.Env. "
                "The class or factory of a vector env needs a num_envs parameter."
            )
        return env

    def make_native(self, count: int) -> VectorEnv:
        target = self._load()
        if isinstance(target, EnvSpec):
            return gym.make_vec(target, count, "vector_entry_point", **self.kwargs)
        if isinstance(target, _Extra):
            return target.make_native(count, self.kwargs)
        envs = target(num_envs=count, **self.kwargs)
        if not isinstance(envs, VectorEnv):
            raise BadInput(
                f"{self.name} takes num_envs, but gave a {type(envs).__name__}, "
                "not a gymnasium.vector.VectorEnv"
            )
        if envs.num_envs != count:
            raise BadInput(f"{self.name} made {envs.num_envs} envs for num_envs={count}")
        return envs

    def _load(self) -> Any:
        """The registered spec, an extra's recipe, or the class or factory in the user's file."""
        sys.path.extend(folder for folder in self.import_path if folder not in sys.path)
        if self.registered is not None:
            return self.registered
        where, _, what = self.name.rpartition(":")
        if where == "envpool":
            return extras.EnvPool(what)
        if what.startswith("ALE/") and where in ("", "ale_py"):
            return extras.Atari(what)
        if not where.endswith(".py"):
            importlib.import_module(where)
            return gym.spec(what)
        file = self.bundle.locate(Path(where)) if self.bundle else Path(where)
        target = getattr(import_file(file), what, None)
        if not callable(target):
            raise BadInput(f"{where} has no class or function named {what!r}")
        return target
