"""Turns observations into a network's input, and its outputs into actions, on an env's device.

The code works on torch tensors or JAX arrays, and `xp` is the matching module. It does what
`NetworkPolicy.act` does in NumPy, and tests hold the two equal.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from rollbench.core.data.spaces import FORBIDDEN, Array, BoxActions, DiscreteActions
from rollbench.core.models.policy import PolicySpec


class Choice(NamedTuple):
    outputs: Any  # the network's outputs, with the mask applied
    actions: Any  # in their stored form
    for_env: Any  # in the env's own units


class DeviceActing:
    """The steps before and after the network. `put` copies a NumPy array to the device.

    An observation is passed as its parts, each of `[envs, size]`.
    """

    def __init__(self, spec: PolicySpec, xp: Any, put: Callable[[Array], Any]) -> None:
        self._spec, self._xp = spec, xp
        self._parts = spec.spaces.observations.parts
        self._one_hots = [tuple(map(put, p.one_hot)) if p.categories else () for p in self._parts]
        self._float32 = put(np.zeros(0, np.float32)).dtype
        self._space = space = spec.spaces.actions
        if isinstance(space, BoxActions):
            bounds = *space.centre_and_radius(), space.low, space.high
            self._bounds = [put(np.array(each, np.float32)) for each in bounds]
        elif not isinstance(space, DiscreteActions):
            self._starts = put(np.array(space.starts))
        self._dtype = put(np.zeros(0, getattr(space, "dtype", "int64"))).dtype

    def centred(self, parts: Sequence[Any], shift: Any) -> Any:
        """Return the `[envs, features]` input before scaling, computed in the dtype of `shift`."""
        xp, columns = self._xp, []
        for part, values, one_hot in zip(self._parts, parts, self._one_hots, strict=True):
            if one_hot:
                values = values[:, one_hot[0]] == one_hot[1]
            columns.append(xp.asarray(values[:, : part.features], dtype=shift.dtype))
        return xp.asarray(xp.concatenate(columns, 1) - shift, dtype=self._float32)

    def choose(self, outputs: Any, parts: Sequence[Any], noise: Any) -> Choice:
        xp, spaces = self._xp, self._spec.spaces
        if masks := getattr(spaces.observations, "mask_parts", ()):
            allowed = xp.concatenate([parts[index] != 0 for index in masks], 1)
            outputs = xp.where(allowed, outputs, FORBIDDEN)
        actions = self._spec.sample(xp, outputs, noise)
        return Choice(outputs, actions, xp.asarray(self._for_env(actions), dtype=self._dtype))

    def _for_env(self, actions: Any) -> Any:
        xp, space = self._xp, self._space
        if isinstance(space, DiscreteActions):
            return actions[:, 0] + space.start
        if isinstance(space, BoxActions):
            centre, radius, low, high = self._bounds
            actions = xp.clip(actions * radius + centre, low, high)
            actions = actions if np.dtype(space.dtype).kind == "f" else xp.round(actions)
        else:
            actions = actions + self._starts
        return actions.reshape(len(actions), *space.shape)
