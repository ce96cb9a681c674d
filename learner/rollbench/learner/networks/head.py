"""A stochastic policy's action distribution in plain torch, for use with autograd.

It is the reference for the hand-written gradients in `core.models.distributions`.
"""

import torch
from torch import Tensor

from rollbench.core.data.spaces import FORBIDDEN, choice_table
from rollbench.core.models.distributions import HALF_LOG_TAU


class Head:
    """Independent categorical distributions, or a diagonal Gaussian if `counts` is empty."""

    def __init__(self, counts: tuple[int, ...], log_std: Tensor) -> None:
        self._log_std = log_std
        tables = choice_table(counts) if counts else ()
        self._choices = [torch.tensor(table, device=log_std.device) for table in tables]

    def log_probs_and_entropy(
        self, outputs: Tensor, actions: Tensor, masks: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Return each row's log-probability and entropy, `[n]`, from `[n, size]` outputs."""
        if not self._choices:
            deviations = (actions - outputs) / self._log_std.exp()
            log_probs = (-0.5 * deviations.square() - self._log_std - HALF_LOG_TAU).sum(1)
            return log_probs, (self._log_std + 0.5 + HALF_LOG_TAU).sum().expand(len(actions))
        places, real = self._choices
        allowed = real if masks is None else real & masks[:, places]
        padded = outputs.index_select(1, places.flatten()).unflatten(1, places.shape)
        table = padded.masked_fill(~allowed, FORBIDDEN).log_softmax(2)
        return table.gather(2, actions[:, :, None]).sum((1, 2)), -(table.exp() * table).sum((1, 2))
