"""Turns observations into the arrays that are stored: as they are, or packed as rows of bytes."""

from collections.abc import Callable, Mapping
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
"""From an observation and its info. The result holds only until the next call."""


def packer(space: Observations | PackedObservations, count: int | None = None) -> Pack:
    """For one observation, or a vector env's `count`."""
    if isinstance(space, PackedObservations):
        return Packer(space, count)
    shape, dtype = space.shape if count is None else (count, *space.shape), np.dtype(space.dtype)
    return lambda obs, info: fitted(obs, shape, dtype, "observation")


class UnexpectedMask(Misfit):
    """An env gave an action mask, although its spaces were described without one."""

    mask: Any = None


def env_packer(environment: Environment, count: int | None = None) -> Pack:
    """The same, but it raises `UnexpectedMask` rather than ignore a mask."""
    pack = packer(environment.spaces.observations, count)
    if not environment.watches_for_masks:
        return pack

    def watching(obs: Any, info: Any) -> Array:
        if (mask := mask_in(info, batched=count is not None)) is not None:
            error = UnexpectedMask(
                f"info has an {MASK!r} now, but had none in the env's first steps, so the run was "
                "set up without masks. Give one from reset() too, even if it allows every action."
            )
            error.mask = mask
            raise error
        return pack(obs, info)

    return watching


def mask_in(info: Any, batched: bool) -> Any:
    """The action mask in an info, or of a vector env the first copy's that has one, or None."""
    mask = info.get(MASK) if hasattr(info, "get") else None
    if mask is None or not batched:
        return mask
    return mask[int(np.argmax(info.get(f"_{MASK}", True)))]


class Packer:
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
        """An env that gives none, as many do at an episode's end, allows everything."""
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
    """Of a vector env that resets in the same step. None if it does not give them."""
    names = ("final_obs", "final_observation", "terminal_observation")
    return next((info[n] for n in names if n in info), None) if isinstance(info, Mapping) else None


def final_mask(info: Mapping[str, Any], index: int) -> dict[str, Any]:
    """Nothing acts on a final observation, but DQN bootstraps from its allowed actions."""
    final = info.get("final_info", {})
    if not isinstance(final, Mapping):  # an info for each env
        return dict(final[index] or {})
    given = MASK in final and (f"_{MASK}" not in final or final[f"_{MASK}"][index])
    return {MASK: final[MASK][index]} if given else {}


def entry(batch: Any, index: int) -> Any:
    """One env's part, of an array or a list, or of a nest of batched arrays."""
    if isinstance(batch, Mapping):
        return {key: entry(value, index) for key, value in batch.items()}
    return tuple(entry(item, index) for item in batch) if isinstance(batch, tuple) else batch[index]
