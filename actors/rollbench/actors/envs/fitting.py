"""Checks the values that an env returns against its API and its spaces, and converts them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rollbench.core.data.spaces import Array
from rollbench.core.errors import Misfit


def fitted(value: Any, shape: tuple[int, ...], dtype: Any, name: str) -> Array:
    """Return `value` as an array of the given shape and dtype, or raise `Misfit`.

    The value is not copied if it already matches. Axes of length 1 may be added or removed. A cast
    to a float type may round, but a cast to an integer type must not change any value.
    """
    if type(value) is np.ndarray and value.shape == shape and value.dtype == dtype:
        return value
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise Misfit(f"the {name} is not an array of numbers: {error}") from None
    if array.dtype.kind not in "biuf":
        raise Misfit(f"the {name} is {value!r:.60}, not a number or an array of them")
    if array.shape != shape and array.squeeze().shape != tuple(n for n in shape if n != 1):
        raise Misfit(f"the {name} has the shape {array.shape}, and should have {shape}")
    if np.can_cast(array.dtype, dtype):
        return array.astype(dtype, copy=False).reshape(shape)
    with np.errstate(all="ignore"):
        cast = array.astype(dtype)
    if cast.dtype.kind != "f" and (changed := cast != array).any():
        raise Misfit(
            f"the {name} holds {float(array[changed].flat[0]):.6g}, which its space's {cast.dtype} "
            f"cannot represent. Declare the space as {array.dtype}, or return {cast.dtype} values."
        )
    return cast.reshape(shape)


def reset_values(result: Any) -> tuple[Any, Mapping[Any, Any]]:
    """Return the `(obs, info)` of a `reset()` call, or raise `Misfit` if it has another form."""
    if isinstance(result, tuple | list) and len(result) == 2:  # noqa: SIM102
        if isinstance(result[1], Mapping | None):
            return result[0], result[1] or {}
    raise Misfit("reset() must return (obs, info), where info is a dict")


def step_values(result: Any) -> Any:
    """Return the five values of a `step()` call, or raise `Misfit` if it has another form."""
    if not isinstance(result, tuple | list) or len(result) != 5:
        raise Misfit("step() must return (obs, reward, terminated, truncated, info)")
    return result


def scalars(reward: Any, terminated: Any, truncated: Any) -> tuple[float, bool, bool]:
    """Convert a step's reward and flags to Python scalars. Each may be a one-element array."""
    if not isinstance(reward, float | int | np.number):
        reward = fitted(reward, (), np.float64, "reward")
    try:
        return float(reward), bool(terminated), bool(truncated)
    except (ValueError, RuntimeError):
        flags = f"{terminated!r:.40} and {truncated!r:.40}"
        raise Misfit(f"terminated and truncated must be one value each, not {flags}") from None
