"""Hooks step counting into env libraries and optimizers, as the trainer imports them.

The libraries' methods are wrapped because the trainer must be measured without any change to its
code. This happens only in the measured command's processes, and never in rollbench's own.
"""

from __future__ import annotations

import functools
import os
import sys
from contextlib import suppress
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from types import FunctionType
from typing import Any, Callable  # noqa: UP035

from . import counting, journal, layout
from .streams import note_event


def _with_subclasses(base: type) -> set[type]:
    """Return a class and all of its direct and indirect subclasses."""
    found, waiting = {base}, [base]
    while waiting:
        children: set[type] = set(type.__subclasses__(waiting.pop())) - found
        found |= children
        waiting += children
    return found


def _count_subclasses(base_name: str) -> Callable[[Any], None]:
    def attach(module: Any) -> None:
        base = getattr(module, base_name)
        earlier = vars(base).get("__init_subclass__")

        def on_subclass(cls: Any, /, **options: Any) -> None:
            if earlier:
                earlier.__func__(cls, **options)
            else:
                super(base, cls).__init_subclass__(**options)
            counting.count_class(cls, counting.ENV_METHODS)

        base.__init_subclass__ = classmethod(on_subclass)
        for each in _with_subclasses(base):
            counting.count_class(each, counting.ENV_METHODS)

    return attach


def _count_envpool(module: Any) -> None:
    counting.count_class(module.EnvPoolMixin, counting.ENVPOOL_METHODS)


@functools.lru_cache(maxsize=None)  # noqa: UP033
def _find_other_envs() -> None:
    """Start counting steps in every class with `step` and `reset`, such as a custom simulator.

    This runs once, at the first optimizer step, when the trainer has defined all of its classes.
    """
    for cls in _with_subclasses(object):
        if all(isinstance(vars(cls).get(name), FunctionType) for name in ("step", "reset")):
            with suppress(Exception):  # A metaclass may forbid the change.
                counting.count_class(cls, counting.FOUND_METHODS)


def _before(owner: Any, name: str, action: Callable[..., None]) -> None:
    """Wrap the function `owner.name`, so that `action` is called first with the same arguments."""
    function = getattr(owner, name)

    @functools.wraps(function)
    def watched(*args: Any, **kwargs: Any) -> Any:
        action(*args, **kwargs)
        return function(*args, **kwargs)

    setattr(owner, name, watched)


def _watch_torch(torch: Any) -> None:
    def on_save(obj: object = None, f: object = None, *_: object, **__: object) -> None:
        if isinstance(f, (str, os.PathLike)):  # torch opens a path in C++, where no hook sees it.
            journal.protect(f)

    is_compiling = getattr(getattr(torch, "compiler", None), "is_compiling", bool)

    def on_update(*_: object) -> None:
        if not is_compiling():
            _find_other_envs()
            note_event(layout.UPDATES)

    _before(torch, "save", on_save)
    torch.serialization.save = torch.save
    optimizers = sys.modules["torch.optim.optimizer"]
    if hasattr(optimizers, "register_optimizer_step_post_hook"):
        optimizers.register_optimizer_step_post_hook(on_update)
        _before(
            optimizers.Optimizer, "__init__", lambda *_, **__: note_event(layout.OPTIMIZER_MADE)
        )


def _watch_optax(optax: Any) -> None:
    note_event(layout.OPTAX_IMPORTED)
    _before(optax, "apply_updates", lambda *_, **__: note_event(layout.OPTAX_APPLIED))


_ON_IMPORT: dict[str, Callable[[Any], None]] = {
    "gymnasium.core": _count_subclasses("Env"),
    "gymnasium.vector.vector_env": _count_subclasses("VectorEnv"),
    "gym.core": _count_subclasses("Env"),
    "stable_baselines3.common.vec_env.base_vec_env": _count_subclasses("VecEnv"),
    "pettingzoo.utils.env": _count_subclasses("ParallelEnv"),
    "dm_env._environment": _count_subclasses("Environment"),
    "envpool.python.envpool": _count_envpool,
    "torch": _watch_torch,
    "optax": _watch_optax,
    "jax": lambda module: note_event(layout.JAX_IMPORTED),
}


class _ImportWatcher:
    """An import hook that attaches step counting to a known library just after it is imported."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        if name not in _ON_IMPORT:
            return None
        others = (each for each in sys.meta_path if each is not self and hasattr(each, "find_spec"))
        spec: Any = next(filter(None, (each.find_spec(name, path) for each in others)), None)
        if spec and spec.loader and spec.origin:
            run = spec.loader.exec_module

            def run_and_attach(module: Any) -> None:
                run(module)
                if module.__name__ == name:
                    with suppress(AttributeError, KeyError):  # This version of the library differs.
                        _ON_IMPORT[name](module)

            spec.loader.exec_module = run_and_attach
        return spec


def install() -> None:
    """Start counting env steps, and run any `sitecustomize` module that rollbench's shadows."""
    sys.meta_path.insert(0, _ImportWatcher())
    sys.rollbench_count = counting.declare  # type: ignore[attr-defined]
    journal.install()
    elsewhere = [each for each in sys.path if each != layout.FOLDER]
    hidden = PathFinder.find_spec("sitecustomize", elsewhere)
    if hidden and hidden.loader:
        hidden.loader.exec_module(module_from_spec(hidden))
