"""Distributions of actions, for the actors and for the learner's hand-written gradients.

They take NumPy arrays or torch tensors, with `xp` the module of either. A network's outputs are
`[outputs, n]`, since a reduction over a short last axis is slow. Tests hold them equal to autograd.
"""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from rollbench.core.data.spaces import FORBIDDEN, Array, choice_table

LOG_STD_MIN, LOG_STD_MAX = -20.0, 2.0
"""A squashed Gaussian clamps its log standard deviation to this range."""
HALF_LOG_TAU = 0.5 * math.log(math.tau)

View: TypeAlias = Any
"""A NumPy array or a torch tensor. Code that takes one keeps to what the two have in common."""


class Categorical:
    """Independent choices, with their logits end to end. Masks are `[n, logits]`: true allows."""

    def __init__(
        self, counts: tuple[int, ...], xp: Any = np, view: Callable[[Array], View] = np.asarray
    ) -> None:
        places, real = choice_table(counts)
        self._xp, self._shape, self._ragged = xp, places.shape, not real.all()
        self._places, self._real = view(places), view(real[:, :, None])
        self._options = view(np.arange(max(counts))[:, None])
        self._unpadded = view(np.flatnonzero(real))

    def sample(self, logits: Array, gumbel: Array) -> Array:
        """`[n, choices]`, from `[n, logits]` of each. For NumPy only."""
        scores = logits + gumbel
        if self._shape[0] == 1:
            return np.asarray(scores.argmax(1, keepdims=True))
        return np.asarray(np.where(self._real[..., 0], scores[:, self._places], -np.inf).argmax(2))

    def log_probs(self, logits: View, actions: View, masks: View | None = None) -> View:
        return self.log_probs_by_choice(logits, actions, masks).sum(0)

    def log_probs_by_choice(self, logits: View, actions: View, masks: View | None = None) -> View:
        xp, self._masks = self._xp, masks
        if masks is not None:
            logits = xp.where(masks.T, logits, FORBIDDEN)
        if self._ragged:
            logits = xp.where(self._real, logits[self._places], FORBIDDEN)
        logits = logits.reshape(*self._shape, -1)
        shifted = logits - xp.amax(logits, 1)[:, None]
        self._table = shifted - xp.log(xp.exp(shifted).sum(1))[:, None]
        self._taken = self._options == actions.T[:, None]
        return (self._table * self._taken).sum(1)

    def mean_entropy(self) -> View:
        """Over the rows of the last `log_probs`."""
        return -(self._xp.exp(self._table) * self._table).sum() / self._table.shape[-1]

    def gradient(self, weights: View, entropy_weights: View | None, out: View) -> None:
        """Of −Σ(weights·log p + entropy_weights·entropy) by the logits of the last `log_probs`."""
        probs = self._xp.exp(self._table)
        grad = weights * probs - weights * self._taken
        if entropy_weights is not None:
            terms = probs * self._table
            grad += entropy_weights * (terms - probs * terms.sum(1)[:, None])
        grad = grad.reshape(-1, len(weights))
        out[...] = grad[self._unpadded] if self._ragged else grad
        if self._masks is not None:
            out *= self._masks.T


class Gaussian:
    """Means from the network, and log standard deviations of `[size]` that are parameters."""

    def __init__(self, log_std: View, xp: Any = np, log_std_grad: View | None = None) -> None:
        self._xp, self._log_std, self._log_std_grad = xp, log_std, log_std_grad

    def log_probs(self, means: View, actions: View, masks: None = None) -> View:
        self._std = self._xp.exp(self._log_std)[:, None]
        self._deviations = (means - actions.T) / self._std
        self._squares = self._deviations * self._deviations
        return -0.5 * self._squares.sum(0) - (self._log_std + HALF_LOG_TAU).sum()

    def mean_entropy(self) -> View:
        return (self._log_std + 0.5 + HALF_LOG_TAU).sum()

    def log_probs_of_offsets(self, offsets: Array) -> Array:
        """The same from action − mean, `[..., size]`, which an actor has drawn. For NumPy only."""
        constant = self._log_std.sum() + len(self._log_std) * HALF_LOG_TAU
        return np.asarray(np.square(offsets) @ (-0.5 * np.exp(-2 * self._log_std)) - constant)

    def gradient(self, weights: View, entropy_weights: View | None, out: View) -> None:
        """As `Categorical`'s. It also writes that of the log standard deviations."""
        self._xp.divide(weights * self._deviations, self._std, out=out)
        self._xp.sum(weights * (1 - self._squares), 1, out=self._log_std_grad)
        if entropy_weights is not None:
            self._log_std_grad -= entropy_weights.sum()
