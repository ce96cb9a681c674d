"""Reads from the result of an env's step how many copies stepped and how many episodes ended."""

from __future__ import annotations

import math
import sys
from contextlib import suppress
from typing import Any

_LAST = 2  # dm_env's `StepType.LAST`


def read(env: Any, result: Any) -> tuple[int, int | None]:
    """Return the number of env copies that stepped, and the number whose episode ended.

    The first number comes from the `terminated` flags, since a reward may be a vector of
    objectives. The second is None if the flags are on a GPU, where reading would block the trainer.
    """
    try:
        if type(result) is tuple and type(result[2]) is bool:
            return 1, result[2] or (len(result) == 5 and bool(result[3]))
        return _read_flags(*_flags(result))
    except Exception:  # A result of an unknown form must not break the trainer.
        return int(getattr(env, "num_envs", 1)), 0


def _flags(result: Any) -> tuple[Any, Any]:
    if hasattr(result, "step_type"):
        return result.step_type == _LAST, False
    return result[2], len(result) == 5 and result[3]


def _read_flags(terminated: Any, truncated: Any) -> tuple[int, int | None]:
    if isinstance(terminated, dict):  # The keys are the agents of one env.
        ended = {name: done or (truncated and truncated[name]) for name, done in terminated.items()}
        return 1, bool(ended.get("__all__", all(ended.values())))
    if isinstance(terminated, (list, tuple)):
        cut = [False] * len(terminated) if truncated is False else truncated
        return len(terminated), sum(bool(a or b) for a, b in zip(terminated, cut))  # noqa: B905
    if not hasattr(terminated, "shape"):
        return 1, bool(terminated or truncated)
    if type(terminated).__name__.endswith("Tracer"):  # JAX is compiling the step, not running it.
        return 0, 0
    copies = math.prod(terminated.shape)
    if "cpu" not in str(getattr(terminated, "device", "cpu")).lower():
        return copies, None
    return copies, int(sys.modules["numpy"].count_nonzero(terminated + truncated))


def is_a_step(result: Any) -> bool:
    """Return whether a value looks like the result of an env's `step`, with rewards and dones."""
    if hasattr(result, "step_type"):
        return True
    if not isinstance(result, tuple) or not 3 <= len(result) <= 5:
        return False
    done = result[2]
    has_info = len(result) > 3 and isinstance(result[-1], dict)
    return has_info or isinstance(done, bool) or "bool" in str(getattr(done, "dtype", ""))


def has_fillers(env: Any) -> bool | None:
    """Return whether a vector env uses next-step autoreset, whose reset steps yield no sample.

    Returns None for a Gymnasium vector env that does not state its mode. Such an env is assumed to
    use next-step autoreset, which is Gymnasium's default, until a step shows otherwise.
    """
    with suppress(Exception):
        if hasattr(type(env), "step_wait") and not _is_gymnasium_1_vector(env):
            return False  # Stable-Baselines3, Gym and Gymnasium 0.29 reset within the last step.
        inner = getattr(env, "unwrapped", env)
        mode = getattr(env, "metadata", {}).get("autoreset_mode")
        if mode is not None:
            return bool(getattr(mode, "value", mode) == "NextStep")
        is_envpool = any(each.__name__ == "EnvPoolMixin" for each in type(inner).__mro__)
        return is_envpool or (None if _is_gymnasium_1_vector(inner) else False)
    return False


def rules_out_fillers(result: Any, fillers: int) -> bool:
    """Return whether a step's result proves that a vector env uses same-step autoreset.

    Under next-step autoreset, each of the `fillers` copies that are resetting would get a reward
    of zero, and the info dict would have no `final_obs`.
    """
    with suppress(Exception):
        zero_rewards = int((result[1] == 0).sum()) if fillers else 0
        return zero_rewards < fillers or "final_obs" in result[-1]
    return False


def _is_gymnasium_1_vector(env: Any) -> bool:
    module = sys.modules.get("gymnasium.vector.vector_env")
    return (
        module is not None
        and hasattr(module, "VectorWrapper")
        and isinstance(env, module.VectorEnv)
    )
