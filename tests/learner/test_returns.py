"""Tests advantages and value targets against worked numbers and plain loops."""

import math

import numpy as np
import pytest
import torch

from rollbench.learner.ppo.returns import discounted_sums, vtrace


@pytest.mark.parametrize("rows", [1, 2, 3, 64, 65, 1000])
def test_the_scan_equals_the_loop(rows):
    rng = np.random.default_rng(rows)
    terms, discounts = rng.normal(size=rows), rng.uniform(0.98, 1, rows)
    expected = np.zeros(rows + 1)
    for t in reversed(range(rows)):
        expected[t] = terms[t] + discounts[t] * expected[t + 1]
    sums = discounted_sums(torch.tensor(terms), torch.tensor(discounts))
    np.testing.assert_allclose(sums, expected[:-1], atol=1e-10)


def test_vtrace_gives_the_worked_numbers():
    # Three rows cut by a time limit, then one that terminates. With γ = 0.5 and λ = 0.8:
    #   δ = 1 + 1 − 1 = 1,  0 + 2 − 2 = 0,  2 + 5 − 4 = 3,  1 + 0 − 3 = −2
    #   A(2) = 3,  A(1) = 0 + 0.4·0.25·3 = 0.3,  A(0) = 1 + 0.4·min(1, 2)·0.3 = 1.12
    advantages, targets = vtrace(
        rewards=torch.tensor([1.0, 0, 2, 1]),
        values=torch.tensor([1.0, 2, 4, 3]),
        next_values=torch.tensor([2.0, 4, 10, 99]),
        log_ratios=torch.tensor([math.log(r) for r in (0.5, 2, 0.25, 1)]),
        terminated=torch.tensor([False, False, False, True]),
        last=torch.tensor([False, False, True, True]),
        gamma=0.5,
        gae_lambda=0.8,
    )
    assert advantages.tolist() == pytest.approx([1.12, 0.3, 3, -2])
    assert targets.tolist() == pytest.approx([1.56, 2.3, 4.75, 1])


def test_vtrace_without_lag_is_gae():
    rng = np.random.default_rng(0)
    rewards, values, next_values = rng.normal(size=(3, 200))
    last = np.append(rng.random(199) < 0.1, True)
    terminated = last & (rng.random(200) < 0.5)
    deltas = rewards + 0.9 * next_values * ~terminated - values
    segments = np.split(deltas, np.flatnonzero(last)[:-1] + 1)
    gae = [s[t:] @ (0.9 * 0.7) ** np.arange(len(s) - t) for s in segments for t in range(len(s))]
    columns = map(torch.tensor, (rewards, values, next_values, np.zeros(200), terminated, last))
    advantages, targets = vtrace(*columns, gamma=0.9, gae_lambda=0.7)
    np.testing.assert_allclose(advantages, gae, atol=1e-10)
    np.testing.assert_allclose(targets, values + gae, atol=1e-10)
