"""Creates envs from the user's ENV argument, --env-kwargs and --wrapper, in any process."""

import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any
from uuid import UUID, uuid4

import gymnasium as gym

from rollbench.actors.envs import synthetic
from rollbench.actors.envs.adapter import Adapter
from rollbench.actors.envs.apis import adopt, is_torch_batch, is_vec_env
from rollbench.actors.envs.atari import Atari
from rollbench.actors.envs.envpool import EnvPool
from rollbench.actors.envs.factory import Factory
from rollbench.actors.envs.mask_methods import with_masks_in_info
from rollbench.actors.envs.on_jax import LIBRARIES, JaxLibrary, as_batch
from rollbench.actors.envs.pettingzoo import is_pettingzoo
from rollbench.actors.envs.registered import Registered
from rollbench.core.errors import BadInput
from rollbench.core.secrets.variables import for_use
from rollbench.core.user_code.bundle import Bundle
from rollbench.core.user_code.calls import TypedCall, parse_call
from rollbench.core.user_code.loading import UserCode

NUMBERING = (
    "If each copy needs a port, a display or a folder of its own, pass it a number, as in "
    """--env-kwargs '{"port": "{index+5000}"}', under your own argument's name."""
)

_INDEX = re.compile(r"\{index(?: *\+ *(\d+))?\}")
_REGISTRARS = {r"MiniGrid-|BabyAI-": "minigrid", r".*(NoFrameskip|Deterministic)-v": "ale_py"}

# The JAX envs that this process made last, by their source's token and their arguments. They hold
# no state, so a sweep's repeats can share them, and need not compile them again.
_jax_batches: dict[tuple[UUID, str], Any] = {}
_MOST_JAX_BATCHES = 8


@dataclass(frozen=True)
class EnvSource:
    """A picklable recipe for creating the user's env.

    Use `resolve` to build a recipe that also works in other processes.
    """

    name: str
    kwargs: dict[str, Any]
    import_path: tuple[str, ...]
    folder: Path  # the working folder in which envs are made
    code: UserCode | None = None
    # The registry entry is stored here because other processes may not have registered the id.
    registered: Registered | None = None
    wrappers: tuple[tuple[UserCode, TypedCall], ...] = ()
    device: str = "auto"  # "cpu" or "cuda"; with "auto", the env keeps its own default
    token: UUID = field(default_factory=uuid4, compare=False)  # shared by copies of this recipe

    @classmethod
    def resolve(
        cls, name: str, kwargs: dict[str, Any], wrappers: Sequence[str] = ()
    ) -> "EnvSource":
        """Locate the code of the env and its wrappers, without creating the env."""
        synthetic.register()
        folders = tuple(dict.fromkeys(str(Path(folder).resolve()) for folder in [*sys.path, "."]))
        calls = [parse_call(each).resolved() for each in wrappers]
        wrapping = tuple((UserCode.resolve_any(each.target, "--wrapper"), each) for each in calls)
        source = cls(name, for_use(kwargs, "--env-kwargs"), folders, Path.cwd(), wrappers=wrapping)
        if ":" in name or name.endswith(".py"):
            return replace(source, code=UserCode.resolve_any(name, "ENV"))
        return source if name.startswith("ALE/") else replace(source, registered=_registered(name))

    @property
    def is_callers(self) -> bool:
        """Return whether the env is named by an id that is registered in the calling process.

        The code of such an env may not be importable anywhere else.
        """
        return self.code is None

    def shipped(self) -> "EnvSource":
        """Return a copy of this source that includes the user's files, for use on other hosts."""
        code = self.code
        if code and code.root:
            code = replace(code, bundle=Bundle.with_data(code.root, self.folder))

        def carried(wrapper: UserCode) -> UserCode:
            bundle, root = code.bundle if code else None, wrapper.root
            beside = bundle and root and root.is_relative_to(bundle.folder)
            return replace(wrapper, bundle=bundle) if beside else wrapper.shipped()

        return replace(self, code=code, wrappers=tuple((carried(w), c) for w, c in self.wrappers))

    def folder_here(self) -> Path | None:
        """Return the env's working folder on this host, or None if it does not exist here.

        On another host of a cluster, this may be the folder into which the user's files were
        unpacked.
        """
        folders = [self.folder]
        if self.code and self.code.root:
            folders = [self.code.located(each) for each in (self.folder, self.code.root)]
        return next(filter(Path.is_dir, folders), None)

    def make(self, index: int = 0, copies: int = 1) -> Any:
        """Create one env with its wrappers. `index` replaces `{index}` in the arguments.

        The result has one of the three APIs that `apis.adopt` returns. A functional JAX env becomes
        a vector env of so many `copies`.
        """
        adapter = self.adapter()
        kwargs = self._arguments(adapter, index)
        key = self.token, repr(kwargs)
        if (batch := _jax_batches.pop(key, None)) is None:
            made = adapter.make(kwargs)
            if (batch := as_batch(made)) is None:
                return self.wrapped(made, index)
        from rollbench.actors.envs.on_jax.vector import JaxEnvs  # imports JAX

        _jax_batches[key] = batch
        if len(_jax_batches) > _MOST_JAX_BATCHES:
            del _jax_batches[next(iter(_jax_batches))]
        return self.wrapped(JaxEnvs(batch, copies, self.device), index)

    def make_native(self, count: int, index: int = 0) -> Any:
        """Create the env's own vector env with `count` copies, inside the user's wrappers."""
        if not (adapter := self.adapter()).has_native:  # a JAX env, or one of a fixed size
            envs = self.make(index, count)
        else:
            envs = self.wrapped(adapter.make_native(count, self._arguments(adapter, index)), index)
        if not isinstance(envs, gym.vector.VectorEnv):
            raise BadInput(
                f"{self.name} has a parameter for the number of envs, but did not return a "
                "vector env. Return a vector env, or remove the parameter."
            )
        if envs.num_envs != count:
            raise BadInput(f"{self.name} made {envs.num_envs} envs when asked for {count}")
        return envs

    def adapter(self) -> Adapter:
        """Import the env's module, and return the adapter that creates this kind of env."""
        sys.path.extend(folder for folder in self.import_path if folder not in sys.path)
        where, _, what = self.name.rpartition(":")
        if self.registered:
            return self.registered
        if self.code is None or (where == "ale_py" and what.startswith("ALE/")):
            return Atari(what)
        if where == "envpool":
            return EnvPool(what)
        if where in LIBRARIES:
            return JaxLibrary(where, what)
        module = self.code.module()
        if where.endswith(".py"):
            if what not in gym.registry or hasattr(module, what):
                return Factory(self.name, self.code.load())
        elif what in _old_ids():
            if where == "gym" or what not in gym.registry:
                return Factory(self.name, partial(sys.modules["gym"].make, what))
        elif what not in gym.registry and what.isidentifier():
            return Factory(self.name, self.code.load())
        return Registered(gym.spec(what))

    def wrapped(self, env: Any, index: int) -> Any:
        """Apply the user's wrappers to the env, and then any wrapper that its API needs."""
        for code, call in self.wrappers:
            wrapper = code.load()
            call.refuse_unnamed_secrets(wrapper)
            # A VecEnv, a PettingZoo env, a torch batch and the env of an old Gym wrapper keep their
            # original API until the user's wrapper has been applied.
            keeps_api = is_vec_env(env) or is_pettingzoo(env) or is_torch_batch(env)
            if not (keeps_api or _is_old_wrapper(wrapper)):
                env = self._adopted(env)
            env = wrapper(env, *numbered(call.args, index), **numbered(call.kwargs, index))
        return with_masks_in_info(self._adopted(env))

    def _adopted(self, env: Any) -> Any:
        # An env from the registry already has Gymnasium's API, so it needs no extra wrapper.
        known = isinstance(env, gym.Wrapper) and self.registered and not self.wrappers
        return env if known and not is_torch_batch(env) else adopt(env, self.name)

    def _arguments(self, adapter: Adapter, index: int) -> dict[str, Any]:
        device = {"device": self.device} if self.device != "auto" and adapter.takes_device else {}
        return device | dict(numbered(self.kwargs, index))


def numbered(value: Any, index: int) -> Any:
    """Replace `{index}` and `{index+N}` in every string within `value`.

    A string that holds only the placeholder becomes an integer: with index 3, "{index+5000}" is
    5003.
    """
    if isinstance(value, dict):
        return {key: numbered(each, index) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(numbered(each, index) for each in value)
    if not isinstance(value, str):
        return value
    text = _INDEX.sub(lambda match: str(index + int(match[1] or 0)), value)
    return int(text) if _INDEX.fullmatch(value) else text


def _is_old_wrapper(wrapper: object) -> bool:
    return any(each.__module__ == "gym.core" for each in getattr(wrapper, "__mro__", ()))


def _old_ids() -> Any:
    """Return the old `gym` package's registry of ids, which is empty unless `gym` is imported."""
    registry = getattr(sys.modules.get("gym.envs"), "registry", {})
    return registry if isinstance(registry, dict) else registry.env_specs


def _registered(name: str) -> Registered:
    try:
        return Registered(gym.spec(name))
    except gym.error.Error as error:
        module = next((m for ids, m in _REGISTRARS.items() if re.match(ids, name)), "module")
        raise BadInput(
            f"cannot create {name}: {error} If importing a package registers this id, name the "
            f"package too, as {module}:{name}."
        ) from None
