from random import Random

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from rollbench.core.metrics.ledger import Ledger
from rollbench.core.options.learning import OffPolicyOptions, OnPolicyOptions
from rollbench.replay.prioritization import Prioritization
from rollbench.replay.reuse import ReusePool
from rollbench.replay.segment_table import SegmentTable
from rollbench.replay.table import TableShape
from rollbench.replay.transition_table import TransitionTable
from tests.jobs import rollout
from tests.replay.test_transitions import SPACES

shufflers = st.integers(0, 2**32).map(Random)


def sac_table(ratio=4.0, prefill=10, batch=8, steps=2, actors=1):
    options = OffPolicyOptions(
        samples_per_insert=ratio,
        prefill=prefill,
        batch_size=batch,
        steps_per_update=steps,
        replay_capacity=1000,
    )
    return TransitionTable(options, TableShape(SPACES, actors, 1, 8), np.random.default_rng(0))


def ppo_table(batch=8, size=4, lag=1, uses=1):
    # Not validated: the table must keep its bounds even where reuse has no room.
    options = OnPolicyOptions.model_construct(
        batch_size=batch, max_policy_lag=lag, max_uses=uses, priority_alpha=1
    )
    return SegmentTable(options, TableShape(SPACES, 1, 1, size), np.random.default_rng(0))


def put(table, rows, version=0, first=0):
    assert table.reserve()
    table.insert(rollout([rows], first), version)


def test_the_prefill_earns_no_credit():
    table = sac_table()
    put(table, 13)
    assert table.draw() is None
    put(table, 1)
    assert table.draw()[1].trained == 4
    assert table.draw() is None


def test_actors_are_held_back_and_their_rollouts_are_pending():
    table = sac_table(prefill=1)
    for _ in range(3):
        put(table, 9)
    assert not table.reserve()
    assert table.ledger() == Ledger(used=9, pending=18)
    table.draw()
    assert table.reserve()
    assert table.ledger() == Ledger(used=18, pending=9)


@given(st.floats(0.25, 100), st.integers(1, 40), st.integers(1, 4), shufflers)
def test_the_limiter_never_deadlocks_and_holds_its_ratio(ratio, size, actors, random):
    table, drawn = sac_table(ratio, actors=actors), 0

    def insert():
        return table.reserve() and table.insert(rollout([size]), 0) is None

    def draw():
        nonlocal drawn
        served = table.draw()
        drawn += served[1].rows if served else 0
        return served

    for _ in range(100):
        assert any(move() for move in random.sample([insert, draw], 2))
        credit = (table.ledger().used - 10) * ratio - drawn
        assert credit < 2 * 16 + size * ratio + 1e-6
        assert not drawn or credit >= -1e-6


def test_ppo_draws_the_oldest_version_first_and_carries_the_surplus_over():
    table = ppo_table(size=6, lag=4)
    put(table, 6), put(table, 2, first=6)
    table.draw()
    put(table, 6, version=1, first=20), put(table, 6, version=0, first=10)
    batch, stats = table.draw()
    assert batch.rollout.rewards.tolist() == [*range(10, 16), 20, 21]
    assert batch.rollout.next_obs()[-1] == 22
    assert (stats.trained, stats.lag_sum, stats.lag_max, stats.backlog) == (8, 6, 1, 4)
    assert table.ledger() == Ledger(pending=4)


def test_actors_wait_while_more_samples_would_exceed_the_lag_bound():
    table = ppo_table(lag=1)
    for _ in range(4):
        put(table, 4)
    assert not table.reserve()
    table.draw()
    assert not table.reserve()  # until the update is published
    table.settle(np.zeros(8, np.float32))
    assert [table.reserve() for _ in range(3)] == [True, True, False]
    table.release(2)
    assert table.reserve()


def test_an_actor_whose_weights_stop_updating_is_dropped_not_trained_on():
    table, version, trained = ppo_table(lag=2), 0, []
    for _ in range(40):
        put(table, 4, version=0, first=-100)
        put(table, 4, version=version)
        if served := table.draw():
            trained.append(served[0].rollout.rewards)
            table.settle(np.zeros(8, np.float32))
            version += 1
    assert np.count_nonzero(np.concatenate(trained) < 0) == 3 * 4
    assert table.ledger().dropped == 37 * 4


@given(
    st.integers(2, 20),
    st.integers(1, 20),
    st.integers(0, 4),
    st.integers(1, 4),
    shufflers,
)
def test_in_any_order_of_events_ppo_keeps_its_bounds_and_its_ledger(batch, size, lag, uses, random):
    table = ppo_table(batch, size, lag, uses)
    collecting, training, versions, seen = [], [], [], []
    published = drawn = first_uses = 0

    def reserve():
        return table.reserve() and collecting.append(published) is None

    def deliver():
        if not collecting:
            return False
        version, rows = collecting.pop(random.randrange(len(collecting))), random.randint(1, size)
        table.insert(rollout([rows], first=len(versions)), version)
        versions.extend([version] * rows)
        return True

    def draw():
        nonlocal drawn, first_uses
        if len(training) == 2 or not (served := table.draw()):
            return False
        rows = served[0].rollout.rewards.astype(int).tolist()
        assert len(set(rows)) == len(served[0].weights) == batch
        assert max(drawn - versions[row] for row in rows) <= lag
        assert served[1].first_uses == len(set(rows) - set(seen))
        seen.extend(rows), training.append(served)
        drawn, first_uses = drawn + 1, first_uses + served[1].first_uses
        return True

    def settle():
        nonlocal published
        if not training:
            return False
        training.pop(0), table.settle(np.ones(batch, np.float32))
        published += 1
        return True

    for _ in range(150):
        assert any(move() for move in random.sample([reserve, deliver, draw, settle], 4))
    assert (table.ledger() + Ledger(len(versions), used=first_uses)).balanced
    assert drawn and np.bincount(seen).max() <= uses


def test_reuse_keeps_a_fixed_share_fresh_and_prefers_large_advantages():
    table, seen, fresh, rows = ppo_table(batch=60, size=40, lag=4, uses=2), [], [], 0
    for version in range(200):
        while (served := table.draw()) is None:
            assert table.reserve()
            table.insert(rollout([2] * 20, first=rows), version)
            rows += 40
        batch, stats = served
        ids = batch.rollout.rewards.astype(int)
        table.settle(np.where(ids // 2 % 2, 20, 1).astype(np.float32))
        seen.extend(ids), fresh.append(stats.first_uses)
        assert batch.weights.max() == 1 == batch.weights[: stats.first_uses].min()
    assert set(fresh[1:]) == {40}
    reused = np.flatnonzero(np.bincount(seen) == 2)
    assert np.mean(reused // 2 % 2) > 0.8


def test_reused_rows_are_weighted_against_their_priority():
    pool = ReusePool(2, Prioritization(alpha=1, beta=1), np.random.default_rng(0))
    keys = pool.add([(0, rollout([2, 2]))])
    pool.update(keys, np.float32([1, 4]))
    drawn, _, weights = pool.draw(4)
    np.testing.assert_allclose(weights[drawn.rewards.argsort()], [1, 1, 0.25, 0.25], rtol=1e-5)


def test_without_lag_each_reservation_is_told_what_the_batch_still_needs():
    table = ppo_table(batch=10, size=4, lag=0)
    assert [table.reserve() and table.wanted() for _ in range(4)] == [10, 6, 2, False]


def test_off_policy_lag_counts_the_updates_finished_before_a_rollout_is_admitted():
    table = sac_table()
    put(table, 14)
    assert table.draw()[1].lag_max == 0
    table.settle(np.ones(16, np.float32))
    put(table, 3, version=0), put(table, 1, version=1)
    _, stats = table.draw()
    assert (stats.used, stats.lag_sum, stats.lag_max) == (4, 3, 1)
