"""Action distributions, used by the actors and by the learner's hand-written gradients.

They work on NumPy arrays or torch tensors, and `xp` is the matching module. A network's outputs are
passed as `[outputs, n]`, because a reduction over a short last axis is slow. Tests check the
gradients against autograd.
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
"""A NumPy array or a torch tensor. Code that takes one uses only operations that both support."""


class Categorical:
    """One or more independent categorical distributions, with their logits concatenated.

    An action mask is `[n, logits]`, and is true where an action is allowed.
    """

    def __init__(
        self, counts: tuple[int, ...], xp: Any = np, view: Callable[[Array], View] = np.asarray
    ) -> None:
        places, real = choice_table(counts)
        self._xp, self._shape, self._ragged = xp, places.shape, not real.all()
        self._places, self._real = view(places), view(real[:, :, None])
        self._options = view(np.arange(max(counts))[:, None])
        self._unpadded = view(np.flatnonzero(real))

    def sample(self, logits: Array, gumbel: Array) -> Array:
        """Sample `[n, choices]` actions by the Gumbel-max trick.

        The logits and the Gumbel noise are both NumPy arrays of `[n, logits]`.
        """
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
        """Return the mean entropy of the rows that were last passed to `log_probs`."""
        return -(self._xp.exp(self._table) * self._table).sum() / self._table.shape[-1]

    def gradient(self, weights: View, entropy_weights: View | None, out: View) -> None:
        """Write to `out` the gradient of −Σ(weights·log p + entropy_weights·entropy).

        The gradient is with respect to the logits that were last passed to `log_probs`.
        """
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
    """A diagonal Gaussian with means from the network and state-independent standard deviations."""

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
        """Return the log-probabilities of actions, given their offsets from the mean.

        `offsets` is a NumPy array of `[..., size]`: the noise that an actor added to the means.
        """
        constant = self._log_std.sum() + len(self._log_std) * HALF_LOG_TAU
        return np.asarray(np.square(offsets) @ (-0.5 * np.exp(-2 * self._log_std)) - constant)

    def gradient(self, weights: View, entropy_weights: View | None, out: View) -> None:
        """Write to `out` the gradient of −Σ(weights·log p + entropy_weights·entropy).

        That gradient is with respect to the means that were last passed to `log_probs`. The
        gradient with respect to the log standard deviations is written to `log_std_grad`.
        """
        self._xp.divide(weights * self._deviations, self._std, out=out)
        self._xp.sum(weights * (1 - self._squares), 1, out=self._log_std_grad)
        if entropy_weights is not None:
            self._log_std_grad -= entropy_weights.sum()
