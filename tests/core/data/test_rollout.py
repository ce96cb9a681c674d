import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from rollbench.core.data.rollout import STATES, Rollout
from tests.jobs import rollout

lengths = st.lists(st.integers(1, 5), min_size=2, max_size=6)


def test_the_observation_after_a_segments_end_is_its_own_not_the_next_segments():
    assert rollout([2, 1, 2]).next_obs().ravel().tolist() == [1, 1.5, 2.5, 4, 4.5]


@given(lengths, st.data())
def test_splitting_anywhere_keeps_every_transition(lengths, data):
    whole = rollout(lengths)
    head, tail = whole.split(data.draw(st.integers(1, len(whole) - 1)))
    assert head.last[-1]
    again = Rollout.join([head, tail])
    for column in ("obs", "actions", "rewards", "terminated"):
        assert np.array_equal(getattr(again, column), getattr(whole, column))
    assert np.array_equal(again.extras["log_probs"], whole.extras["log_probs"])
    assert np.array_equal(again.next_obs(), whole.next_obs())


def test_segments_are_picked_whole_and_in_the_order_given():
    picked = rollout([2, 1, 3]).segments(np.array([2, 0]))
    assert picked.rewards.tolist() == [3, 4, 5, 0, 1]
    assert picked.segment_lengths().tolist() == [3, 2]
    assert picked.last_obs.ravel().tolist() == [5.5, 1.5]


def test_sequences_keep_their_first_states_and_are_split_whole():
    whole = rollout([5, 2])
    whole.extras[STATES] = whole.obs
    whole = whole.in_sequences(2)
    assert whole.states.ravel().tolist() == [0, 2, 4, 5]
    assert [whole.whole_sequences(rows) for rows in range(1, 7)] == [0, 2, 2, 4, 5, 5]
    assert [part.states.ravel().tolist() for part in whole.split(4)] == [[0, 2], [4, 5]]
