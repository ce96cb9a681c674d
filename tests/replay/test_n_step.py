"""Tests n-step returns against worked numbers, and against a loop over each segment."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rollbench.core.data import frames
from rollbench.core.data.spaces import Observations
from rollbench.core.errors import BadInput
from rollbench.replay.n_step import n_step
from rollbench.replay.prioritization import Prioritization
from rollbench.replay.transitions import TransitionRing
from tests.jobs import job, rollout
from tests.replay.test_transitions import SPACES


def test_sums_stop_at_a_termination_and_bootstrap_at_a_cut():
    # Rewards 0, 1, 2 end in a termination. Rewards 3, 4, 5 end at a time limit or a rollout's end.
    returns, discounts, spans = n_step(rollout([3, 3]), 2, 0.5)
    assert returns.tolist() == [0.5, 2, 2, 5, 6.5, 5]
    assert discounts.tolist() == [0.25, 0, 0, 0.25, 0.25, 0.5]
    assert spans.tolist() == [2, 2, 1, 2, 2, 1]


@given(
    st.lists(st.integers(1, 6), min_size=1, max_size=5),
    st.integers(1, 5),
    st.integers(4, 40),
    st.booleans(),
)
def test_the_table_gives_each_row_its_own_return_and_successor(lengths, steps, capacity, images):
    spaces = replace(SPACES, observations=Observations((64,), "uint8")) if images else SPACES
    store = TransitionRing(spaces, capacity, Prioritization(), np.random.default_rng(0), 0.5, steps)
    expected = {}
    for first in (0, 50):
        new = rollout(lengths, first)
        for row in range(len(new)):
            total, discount = 0.0, 1.0
            for at in range(row, row + steps):
                total, discount = total + discount * new.rewards[at], discount / 2
                if new.last[at]:
                    break
            following = 2 * new.next_obs()[at, 0]
            expected[2 * (first + row)] = total, discount * (not new.terminated[at]), following
        obs, last_obs = (np.tile(2 * a, spaces.observations.shape) for a in (new.obs, new.last_obs))
        obs, last_obs = (each.astype(spaces.observations.dtype) for each in (obs, last_obs))
        store.insert(replace(new, obs=obs, last_obs=last_obs))
    _, batch = store.draw(1, 64)
    obs, next_obs = (
        frames.join(each.flat, (64, -1)) if images else each[0]
        for each in (batch.obs, batch.next_obs)
    )
    found = zip(batch.rewards[0], batch.discounts[0], next_obs[:, 0], strict=True)
    assert list(found) == [expected[first] for first in obs[:, 0].tolist()]


def test_rollouts_are_long_enough_for_the_steps():
    assert job("Pendulum-v1", 64, algo="sac", n_step=5).collector.rollout_length == 20
    with pytest.raises(BadInput, match="--n-step 5 needs a --rollout-length of at least"):
        job("Pendulum-v1", algo="sac", n_step=5, rollout_length=4)
