"""Advantages and value targets, as pure functions."""

from collections.abc import Callable

import torch
from torch import Tensor


def discounted_sums(terms: Tensor, discounts: Tensor) -> Tensor:
    """Compute x(t) = terms(t) + discounts(t)·x(t+1) over `[n]` tensors, with x(n) = 0.

    Each pass doubles the number of steps that a row has summed (Hillis and Steele 1986), so a GPU
    runs log n wide kernels instead of n narrow ones.
    """
    rows = len(terms)
    # The zeros at the end stand for the steps past the last row.
    sums, reach = (torch.cat([x, torch.zeros_like(x)]) for x in (terms, discounts))
    for shift in (2**k for k in range((rows - 1).bit_length())):
        sums[:rows] += reach[:rows] * sums[shift : rows + shift]
        reach[:rows] = reach[:rows] * reach[shift : rows + shift]
    return sums[:rows]


def vtrace(
    rewards: Tensor,
    values: Tensor,
    next_values: Tensor,
    log_ratios: Tensor,
    terminated: Tensor,
    last: Tensor,
    gamma: float,
    gae_lambda: float,
    add_up: Callable[[Tensor, Tensor], Tensor] = discounted_sums,
) -> tuple[Tensor, Tensor]:
    """Compute advantages and value targets for segments laid end to end. Every tensor is `[n]`.

        δ(t) = r(t) + γ·(1 − terminated(t))·V(t+1) − V(t)
        A(t) = δ(t) + γλ·(1 − last(t))·min(1, ρ(t+1))·A(t+1)
        target(t) = V(t) + min(1, ρ(t))·A(t)

    ρ is an action's probability now over its probability when taken (V-trace, Espeholt et al.
    2018). Where it is 1, this is GAE (Schulman et al. 2016). `add_up` does what `discounted_sums`
    does.
    """
    ratios = log_ratios.clamp(max=0).exp()
    deltas = rewards + gamma * next_values.masked_fill(terminated, 0) - values
    traces = (gamma * gae_lambda * ratios.roll(-1)).masked_fill(last, 0)
    advantages = add_up(deltas, traces)
    return advantages, values + ratios * advantages
