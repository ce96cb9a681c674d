"""Converts observations to the arrays that rollouts store.

A single array is stored as it is. A nested observation is packed into one row of bytes.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from operator import getitem
from typing import Any

import numpy as np

from rollbench.actors.envs.environment import Environment
from rollbench.actors.envs.fitting import fitted
from rollbench.actors.envs.gym_spaces import flat_mask
from rollbench.core.data.spaces import MASK, Array, Observations, PackedObservations
from rollbench.core.errors import Misfit

Pack = Callable[[Any, Any], Array]
"""Converts an observation and its info to the stored array. The next call may overwrite it."""


def packer(space: Observations | PackedObservations, count: int | None = None) -> Pack:
    """Return a function that converts an observation of this space to its stored form.

    With `count`, the function converts a vector env's batch of that many observations.
    """
    if isinstance(space, PackedObservations):
        return Packer(space, count)
    shape, dtype = space.shape if count is None else (count, *space.shape), np.dtype(space.dtype)
    return lambda obs, info: fitted(obs, shape, dtype, "observation")


class UnexpectedMask(Misfit):
    """The error for an env that returns an action mask after the run was set up without one."""

    mask: Any = None


def env_packer(environment: Environment, count: int | None = None) -> Pack:
    """Return a function that converts this env's observations to their stored form.

    If the run was set up without action masks, the function raises `UnexpectedMask` when it finds
    one, so that no mask is silently ignored.
    """
    pack = packer(environment.spaces.observations, count)
    if not environment.watches_for_masks:
        return pack

    def watching(obs: Any, info: Any) -> Array:
        refuse_mask(info, batched=count is not None)
        return pack(obs, info)

    return watching


def refuse_mask(info: Any, batched: bool) -> None:
    """Raise `UnexpectedMask` if `info` has an action mask."""
    if (mask := mask_in(info, batched)) is not None:
        error = UnexpectedMask(
            f"info has an {MASK!r} now, but had none in the env's first steps, so the run was "
            "set up without masks. Give one from reset() too, even if it allows every action."
        )
        error.mask = mask
        raise error


def packed_parts(space: Observations | PackedObservations, parts: Sequence[Array]) -> Array:
    """Convert observations, given as a `[..., size]` array for each part, to their stored form."""
    batch = parts[0].shape[:-1]
    stored = np.zeros((*batch, *space.shape), space.dtype)
    for part, place, values in zip(space.parts, space.split(stored), parts, strict=True):
        if not np.can_cast(values.dtype, place.dtype):
            values = fitted(values, values.shape, place.dtype, part.title)
        place[...] = values.reshape(place.shape)
    return stored


def mask_in(info: Any, batched: bool) -> Any:
    """Return the action mask in `info`, or None.

    For a vector env (`batched`), return the mask of the first copy that has one.
    """
    mask = info.get(MASK) if hasattr(info, "get") else None
    if mask is None or not batched:
        return mask
    return mask[int(np.argmax(info.get(f"_{MASK}", True)))]


class Packer:
    """Packs the parts of a nested observation, and any action mask, into a reused row of bytes."""

    def __init__(self, space: PackedObservations, count: int | None = None) -> None:
        self._batch: tuple[int, ...] = () if count is None else (count,)
        self._rows = np.zeros((*self._batch, space.nbytes), np.uint8)
        self._places = [
            (part, part.title, view.reshape((*self._batch, *part.shape), copy=False))
            for part, view in zip(space.parts, space.split(self._rows), strict=True)
        ]

    def __call__(self, obs: Any, info: Any) -> Array:
        for part, title, place in self._places:
            try:
                value = self._mask(info) if part.kind == "info" else reduce(getitem, part.path, obs)
            except (LookupError, TypeError, ValueError) as error:
                cause = f"{type(error).__name__}: {error}"
                raise Misfit(
                    f"the {title} is missing, or does not fit its space: {cause}"
                ) from None
            place[...] = fitted(value, place.shape, place.dtype, title)
        return self._rows

    def _mask(self, info: Any) -> Any:
        """Return the action mask in `info`, or a mask that allows everything if there is none.

        Many envs give no mask at the end of an episode.
        """
        masks = np.ones(self._places[-1][2].shape, bool)
        if not isinstance(info, Mapping) or (given := info.get(MASK)) is None:
            return masks
        if not self._batch:
            return flat_mask(given).astype(bool)
        present = np.asarray(info.get(f"_{MASK}", masks[:, 0]))
        rows = np.asarray(given)[present]
        if rows.dtype == object:
            rows = np.array([flat_mask(row) for row in rows])
        masks[present] = rows.reshape(-1, masks.shape[-1])
        return masks


def final_observations(info: Any) -> Any:
    """Return the true last observations from a same-step vector env's `info`, or None."""
    names = ("final_obs", "final_observation", "terminal_observation")
    return next((info[n] for n in names if n in info), None) if isinstance(info, Mapping) else None


def final_mask(info: Mapping[str, Any], index: int) -> dict[str, Any]:
    """Return an info dict with the action mask of copy `index`'s final observation, if any.

    No action is taken on a final observation, but DQN bootstraps from its allowed actions.
    """
    final = info.get("final_info", {})
    if not isinstance(final, Mapping):  # an info for each env
        return dict(final[index] or {})
    given = MASK in final and (f"_{MASK}" not in final or final[f"_{MASK}"][index])
    return {MASK: final[MASK][index]} if given else {}


def entry(batch: Any, index: int) -> Any:
    """Return copy `index`'s element of a batch, which may be an array, a list or nested arrays."""
    if isinstance(batch, Mapping):
        return {key: entry(value, index) for key, value in batch.items()}
    return tuple(entry(item, index) for item in batch) if isinstance(batch, tuple) else batch[index]
