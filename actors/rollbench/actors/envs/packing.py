"""Packs observations that are not one plain array into rows of bytes."""

from collections.abc import Mapping
from functools import reduce
from operator import getitem
from typing import Any

import gymnasium as gym
import numpy as np

from rollbench.actors.envs.gym_spaces import flat_mask
from rollbench.core.errors import RunFailed
from rollbench.core.spaces import MASK, Array, PackedObservations


class Packer:
    """Packs one observation, or a vector env's `count`, into an array that it reuses."""

    def __init__(self, space: PackedObservations, count: int | None = None) -> None:
        self._batch: tuple[int, ...] = () if count is None else (count,)
        self._rows = np.zeros((*self._batch, space.nbytes), np.uint8)
        self._places = [
            (part, view.reshape((*self._batch, *part.shape), copy=False))
            for part, view in zip(space.parts, space.split(self._rows), strict=True)
        ]

    def __call__(self, obs: Any, info: Mapping[str, Any]) -> Array:
        for part, place in self._places:
            try:
                value = self._mask(info) if part.kind == "info" else reduce(getitem, part.path, obs)
                place[...] = np.asarray(value).reshape(place.shape)
            except (LookupError, TypeError, ValueError) as error:
                raise RunFailed(
                    f"the env's {part.name or 'observation'} does not fit its space, which has "
                    f"the shape {part.shape}: {type(error).__name__}: {error}"
                ) from None
        return self._rows

    def _mask(self, info: Mapping[str, Any]) -> Any:
        """An env that gives none, as many do at an episode's end, allows everything."""
        masks = np.ones(self._places[-1][1].shape, bool)
        if (given := info.get(MASK)) is None:
            return masks
        if not self._batch:
            return flat_mask(given)
        present = np.asarray(info.get(f"_{MASK}", masks[:, 0]))
        rows = np.asarray(given)[present]
        if rows.dtype == object:
            rows = np.array([flat_mask(row) for row in rows])
        masks[present] = rows.reshape(-1, masks.shape[-1])
        return masks


class Packed(gym.Wrapper[Any, Any, Any, Any]):
    """An env whose observation is one row of bytes, changed in place."""

    def __init__(self, env: gym.Env[Any, Any], space: PackedObservations) -> None:
        super().__init__(env)
        self.observation_space = gym.spaces.Box(0, 255, space.shape, np.uint8)
        self._pack = Packer(space)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        obs, info = self.env.reset(seed=seed, options=options)
        return self._pack(obs, info), {}

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        obs, reward, terminated, truncated, info = self.env.step(action)
        return self._pack(obs, info), reward, terminated, truncated, {}


class PackedBatch(gym.vector.VectorWrapper):
    """The same for a vector env."""

    def __init__(
        self, envs: gym.vector.VectorEnv[Any, Any, Any], space: PackedObservations
    ) -> None:
        super().__init__(envs)
        self.autoreset_mode = getattr(envs, "autoreset_mode", None)
        self.processes = getattr(envs, "processes", [])
        self._pack, self._pack_one = Packer(space, envs.num_envs), Packer(space)

    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        obs, info = self.env.reset(**arguments)
        return self._pack(obs, info), {}

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        obs, rewards, terminated, truncated, info = self.env.step(actions)
        final = {}
        if "final_obs" in info:
            ended = np.flatnonzero(np.logical_or(terminated, truncated)).tolist()
            final = {
                i: self._pack_one(_entry(info["final_obs"], i), _final_mask(info, i)).copy()
                for i in ended
            }
        return self._pack(obs, info), rewards, terminated, truncated, {"final_obs": final}


def _final_mask(info: Mapping[str, Any], index: int) -> dict[str, Any]:
    """Nothing acts on a final observation, but DQN bootstraps from its allowed actions."""
    final = info.get("final_info", {})
    if not isinstance(final, Mapping):  # an info for each env
        return dict(final[index] or {})
    given = MASK in final and (f"_{MASK}" not in final or final[f"_{MASK}"][index])
    return {MASK: final[MASK][index]} if given else {}


def _entry(batch: Any, index: int) -> Any:
    """One env's observation, from an array of observations or from a nest of batched arrays."""
    if isinstance(batch, Mapping):
        return {key: _entry(value, index) for key, value in batch.items()}
    return (
        tuple(_entry(item, index) for item in batch) if isinstance(batch, tuple) else batch[index]
    )
