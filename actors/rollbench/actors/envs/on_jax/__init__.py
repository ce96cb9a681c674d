"""Runs envs that are pure JAX functions. Only the other modules of this package import JAX."""

import importlib
import inspect
import sys
from dataclasses import dataclass
from typing import Any

from rollbench.actors.envs.adapter import Adapter, require
from rollbench.core.errors import BadInput

LIBRARIES = {
    "gymnax": "gymnax",
    "brax": "brax.envs",
    "pgx": "pgx",
    "jumanji": "jumanji",
    "luxai": "luxai_s3",
}
"""For each prefix of ENV, the library's module. The prefix also names our module and the extra."""

# The attribute by which each library's env is recognised, when a user's own file makes one.
_MARKS = {
    "default_params": "gymnax",
    "num_players": "pgx",
    "action_spec": "jumanji",
    "action_space": "plain",
    "action_size": "brax",
}


@dataclass(frozen=True)
class JaxLibrary(Adapter):
    """Creates the env that the user names as `library:ID`, such as `brax:ant`."""

    library: str
    name: str

    @property
    def has_native(self) -> bool:
        return False  # the env is a single copy, which `JaxEnvs` batches

    def make(self, kwargs: dict[str, Any]) -> object:
        library = require(LIBRARIES[self.library], self.library)
        return _adapter_module(self.library).make(library, self.name, kwargs)

    def make_native(self, count: int, kwargs: dict[str, Any]) -> object:
        raise BadInput(f"{self.library} has no vector env of its own")


def as_batch(made: Any) -> Any:
    """Return a `Batch` that steps a functional JAX env, or None if `made` is another kind of env.

    `made` may also be gymnax's pair of an env and its parameters.
    """
    if "jax" not in sys.modules:
        return None
    from rollbench.actors.envs.on_jax.batch import Batch
    from rollbench.actors.envs.on_jax.functional import FunctionalEnv

    if isinstance(made, FunctionalEnv):
        return Batch(made)
    env, *parameters = made if isinstance(made, tuple) and len(made) == 2 else (made,)
    if not _starts_from_a_key(env):
        return None
    library = next((name for mark, name in _MARKS.items() if hasattr(env, mark)), "plain")
    return Batch(_adapter_module(library).Adapted(env, *parameters))


def _starts_from_a_key(env: object) -> bool:
    """Return whether the method that begins an episode takes a random key first."""
    start = getattr(env, "reset", None) or getattr(env, "init", None)
    try:
        first, *_ = inspect.signature(start).parameters.values()  # type: ignore[arg-type]
    except (TypeError, ValueError):
        return False
    return first.name.endswith(("key", "rng")) and first.default is first.empty


def _adapter_module(library: str) -> Any:
    return importlib.import_module(f"{__name__}.{library}")
