from dataclasses import replace

import numpy as np
import pytest

from rollbench.core.data import frames
from rollbench.core.data.spaces import BoxActions, Observations, Spaces
from rollbench.core.errors import RunFailed
from rollbench.core.options.learning import OffPolicyOptions
from rollbench.replay.prioritization import Prioritization
from rollbench.replay.transitions import TransitionRing, transition_bytes
from tests.jobs import rollout

SPACES = Spaces(Observations((1,)), BoxActions((1,), (-1.0,), (1.0,)))


def filled(rows, capacity=None, **priority):
    store = TransitionRing(
        SPACES, capacity or rows, Prioritization(**priority), np.random.default_rng(0)
    )
    store.insert(rollout([rows]))
    return store


def test_drawn_rows_are_whole_transitions_and_the_newest_ones():
    store = filled(7, capacity=10)
    store.insert(rollout([3, 3], first=7))
    keys, batch = store.draw(2, 100)
    assert set(keys) == set(range(3, 13))
    assert np.array_equal(batch.rewards.ravel(), keys)
    assert np.array_equal(batch.obs.ravel(), keys)
    assert np.array_equal(batch.actions.ravel(), keys)
    assert np.array_equal(
        batch.next_obs.ravel(), keys + np.where(np.isin(keys, [6, 9, 12]), 0.5, 1)
    )
    assert np.array_equal(batch.discounts.ravel() == 0, np.isin(keys, [6, 12]))


@pytest.mark.parametrize("capacity", [1, 2, 5, 13, 200])
def test_images_are_stored_once_and_drawn_with_the_right_successor(capacity):
    spaces, rng = (
        replace(SPACES, observations=Observations((8, 8), "uint8")),
        np.random.default_rng(0),
    )
    assert transition_bytes(spaces) < 2 * 64 + 16
    store, successors = TransitionRing(spaces, capacity, Prioritization(), rng), []
    keys = np.zeros(0, int)
    for _ in range(15):
        new = rollout(rng.integers(1, 4, rng.integers(1, 4)), len(successors))
        successors += (2 * new.next_obs().ravel()).tolist()
        obs, last_obs = (np.tile(np.uint8(2 * a)[:, None], (8, 8)) for a in (new.obs, new.last_obs))
        store.insert(replace(new, obs=obs, last_obs=last_obs))
        if len(keys):  # some of these rows have been overwritten by now
            store.update(keys, np.ones(len(keys), np.float32))
        keys, batch = store.draw(2, 500)
        rows = batch.rewards.astype(int)
        obs, next_obs = (frames.join(a.flat, (2, 500, 8, 8)) for a in (batch.obs, batch.next_obs))
        assert (obs == 2 * rows[..., None, None]).all()
        assert (next_obs == np.take(successors, rows)[..., None, None]).all()
        assert set(rows.flat) == set(range(rows.min(), store.inserted))
        assert store.inserted - rows.min() == min(store.inserted, capacity)
    assert store.inserted == len(successors)


def test_a_rollout_larger_than_the_table_leaves_its_last_rows():
    keys, batch = filled(25, capacity=4).draw(1, 64)
    assert set(batch.rewards.ravel()) == set(keys) == {21, 22, 23, 24}


def test_chances_and_weights_match_worked_values():
    store = filled(3, alpha=0.5, beta=0.5, anneal_samples=10**12)
    store.update(np.arange(3), np.float32([1, 4, 25]))  # priorities 1, 2 and 5
    keys, batch = store.draw(10, 800)
    np.testing.assert_allclose(np.bincount(keys) / 8000, [1 / 8, 2 / 8, 5 / 8], atol=1e-3)
    expected = np.array([1, 0.5**0.5, 0.2**0.5])[keys]
    np.testing.assert_allclose(batch.weights.ravel(), expected, rtol=1e-5)


def test_beta_anneals_to_one():
    priorities, annealing = np.array([1.0, 4.0]), Prioritization(beta=0.5, anneal_samples=100)
    lightest = [annealing.weights(priorities, samples)[1] for samples in (0, 50, 100, 900)]
    np.testing.assert_allclose(lightest, [0.5, 0.25**0.75, 0.25, 0.25], rtol=1e-6)


def test_alpha_zero_is_uniform():
    store = filled(4, alpha=0)
    store.update(np.arange(4), np.float32([0, 1, 10, 1000]))
    keys, batch = store.draw(1, 400)
    assert np.bincount(keys).tolist() == [100] * 4
    assert (batch.weights == 1).all()


def test_a_late_update_is_dropped():
    store = filled(4, alpha=1)
    keys, _ = store.draw(1, 4)
    store.insert(rollout([1], first=4))  # overwrites key 0
    store.update(keys, np.float32([1000, 1, 1, 1]))
    assert np.bincount(store.draw(1, 400)[0]).tolist() == pytest.approx([0] + [100] * 4, abs=1)


def test_a_zero_priority_can_still_be_drawn_and_the_largest_weight_is_one():
    store = filled(2)
    store.update(np.arange(2), np.float32([0, 1e-4]))
    keys, batch = store.draw(3, 256)
    assert 0 in keys
    assert batch.weights.max(axis=1).tolist() == [1, 1, 1]


def test_a_new_row_gets_the_highest_priority_so_far():
    store = filled(2, capacity=3, alpha=1)
    store.update(np.arange(2), np.float32([2, 9]))
    store.insert(rollout([1], first=2))
    assert np.bincount(store.draw(1, 2000)[0]).tolist() == pytest.approx([200, 900, 900], abs=1)


def test_a_nan_never_reaches_the_tree():
    store = filled(2)
    with pytest.raises(RunFailed, match="NaN"):
        store.update(np.arange(2), np.float32([1, np.nan]))
    assert np.bincount(store.draw(1, 100)[0]).tolist() == [50, 50]


def test_a_restored_buffer_keeps_its_priorities_and_gives_new_rows_the_highest():
    saved, restored = filled(2, capacity=3, alpha=1), filled(1, capacity=3, alpha=1)
    saved.update(np.arange(2), np.float32([2, 9]))
    restored.restore(saved.state())
    restored.insert(rollout([1], first=2))
    counts = np.bincount(restored.draw(1, 2000)[0])
    assert counts.tolist() == pytest.approx([200, 900, 900], abs=1)


def test_a_resumed_run_continues_the_beta_schedule():
    options = OffPolicyOptions(priority_beta=0.5, max_steps=100_000)
    whole, resumed = Prioritization.of(options, 0), Prioritization.of(options, 60_000)
    priorities = np.array([1.0, 4.0])
    for samples in (0, 10_000, 40_000):
        expected = whole.weights(priorities, 60_000 + samples)
        np.testing.assert_allclose(resumed.weights(priorities, samples), expected, rtol=1e-6)
