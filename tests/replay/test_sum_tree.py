import math

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

from rollbench.replay.sum_tree import SumTree


def tree_of(values):
    tree = SumTree(len(values))
    tree.set(np.arange(len(values)), np.array(values, float))
    return tree


@given(st.lists(st.integers(0, 9), min_size=1, max_size=700).filter(any))
def test_find_is_a_search_of_the_running_sum(values):
    targets = np.arange(sum(values)) + 0.5
    expected = np.searchsorted(np.cumsum(values), targets)
    assert np.array_equal(tree_of(values).find(targets / sum(values)), expected)


@given(st.lists(st.floats(0.1, 10), min_size=2, max_size=100), st.integers(0, 2**32))
def test_draw_frequencies_are_proportional(values, seed):
    draws = 50_000
    found = tree_of(values).find(np.random.default_rng(seed).random(draws))
    expected = np.array(values) / sum(values) * draws
    assert chisquare(np.bincount(found, minlength=len(values)), expected).pvalue > 1e-6


@given(st.lists(st.just(0.0) | st.floats(1e-8, 1e8), min_size=1, max_size=200).filter(any))
def test_a_zero_leaf_is_never_found_even_at_the_very_edges(values):
    edges = np.cumsum(values) / sum(values)
    fractions = np.concatenate([[0, 1], edges, np.nextafter(edges, 0), np.nextafter(edges, 2)])
    assert (np.array(values)[tree_of(values).find(fractions)] > 0).all()


@given(st.integers(1, 600), st.integers(0, 2**32))
def test_the_total_depends_on_the_leaves_alone_not_on_their_history(capacity, seed):
    rng, tree = np.random.default_rng(seed), SumTree(capacity)
    for _ in range(20):
        tree.set(rng.integers(capacity, size=50), 10 ** rng.uniform(-8, 8, 50))
    assert tree.total == tree_of(tree.leaves).total


def test_a_million_wild_updates_leave_no_drift_in_a_half_full_tree():
    rng, tree, plain = np.random.default_rng(0), SumTree(10_000), np.zeros(10_000)
    for _ in range(250):
        leaves, values = rng.integers(5_000, size=4_000), 10 ** rng.uniform(-8, 8, 4_000)
        tree.set(leaves, values)
        plain[leaves] = values  # in both, the last value for a repeated leaf wins
    assert np.array_equal(tree.leaves, plain)
    assert math.isclose(tree.total, math.fsum(plain), rel_tol=1e-14)
    tree.set(np.arange(5_000), np.full(5_000, 1e-8))
    assert math.isclose(tree.total, 5e-5, rel_tol=1e-14)
    assert tree.find(np.append(rng.random(100_000), 1.0)).max() == 4_999
