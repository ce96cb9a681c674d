"""A sharded replay in one process, held equal to a single table that gets the same rollouts."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import chisquare

from rollbench.core.data import frames
from rollbench.core.data.spaces import BoxActions, Observations, Spaces
from rollbench.core.metrics.ledger import Ledger
from rollbench.core.options.learning import OffPolicyOptions, OnPolicyOptions
from rollbench.replay.segment_table import SegmentTable
from rollbench.replay.shards import saved
from rollbench.replay.shards.references import with_references
from rollbench.replay.shards.segments import SEGMENT_SHARDING
from rollbench.replay.shards.transitions import TRANSITION_SHARDING
from rollbench.replay.table import TableShape
from rollbench.replay.transition_table import TransitionTable
from tests.jobs import rollout

SPACES = Spaces(Observations((1,)), BoxActions((1,), (-1.0,), (1.0,)))
IMAGES = replace(SPACES, observations=Observations((64,), "uint8"))


class Sharded:
    """Wires the stores, the table and the reader as the Ray runtime does, and acts as one table."""

    def __init__(self, sharding, options, shards, spaces=SPACES, state=None):
        shape, rng = TableShape(spaces, 1, 1, 8, shards=shards), np.random.default_rng(0)
        self.stores = {n: sharding.store(options, shape, np.empty) for n in range(shards)}
        self.table = sharding.table(options, shape, rng)
        self.reader = sharding.reader(options, shape, rng, self.call)
        self.draws = 0
        for number, store in self.stores.items() if state else ():
            store.restore(saved.part(state, number, shards))

    def call(self, method, arguments):
        live = {n: each for n, each in arguments.items() if n in self.stores}
        return {n: getattr(self.stores[n], method)(*each) for n, each in live.items()}

    def insert(self, rollout, version, shard):
        key = self.stores[shard].deposit(rollout, version)
        self.table.insert(with_references(rollout, shard, key), version, reserved=False)

    def draw(self):
        if (drawn := self.table.draw()) is None:
            return None
        self.draws += 1
        return self.reader.read(drawn[0]), drawn[1]

    def settle(self, errors):
        self.table.settle(errors)
        self.reader.settle(errors)

    def lose(self, shard):
        del self.stores[shard]
        self.table.lose(shard)


def off_policy(**changes):
    """Options whose limiter lets the learner draw very often for each insert."""
    usual = {"batch_size": 50, "steps_per_update": 4, "samples_per_insert": 1e9, "prefill": 1}
    return OffPolicyOptions.parse(usual | {"replay_capacity": 600, "max_steps": 10**12} | changes)


def error_of(rows):
    """Return errors that span five orders of magnitude, and are largest in the smallest shard."""
    return (10.0 ** (rows % 3) * np.where(rows >= 195, 1000, 1)).astype(np.float32)


def unevenly_filled():
    """Return four shards with 180, 15, 5 and no rows, and a single table with the same rows."""
    options = off_policy(samples_per_insert=1, prefill=200, replay_capacity=800)
    sharded = Sharded(TRANSITION_SHARDING, options, 4)
    single = TransitionTable(options, TableShape(SPACES, 1, 1, 8), np.random.default_rng(1))
    for shard, (first, rows) in enumerate([(0, 180), (180, 15), (195, 5)]):
        sharded.insert(rollout([rows], first), 0, shard)
        single.insert(rollout([rows], first), 0, reserved=False)
    for table in (sharded.table, single):
        table._limiter.inserted(10**9)  # From here on, the limiter allows every draw.
    return sharded, single


def train(table, updates, errors=error_of):
    """Draw one batch ahead, as the learner does, and return the batches."""
    batches = [table.draw()[0]]
    for _ in range(updates):
        batches.append(table.draw()[0])
        table.settle(errors(batches[-2].rewards.ravel()))
    return batches


def test_draws_and_weights_are_those_of_one_table_with_very_uneven_priorities_and_fill():
    priorities = (error_of(np.arange(200)) + 1e-6).astype(float) ** 0.6
    counts = []
    for table in unevenly_filled():
        # Until a row is first drawn it has its initial priority, so the first batches are left out.
        batches = train(table, 1000)[500:]
        rows = np.array([batch.rewards for batch in batches]).astype(int)
        counts.append(np.bincount(rows.ravel(), minlength=200))
        assert chisquare(counts[-1], rows.size * priorities / priorities.sum()).pvalue > 0.01
        drawn = priorities[rows]
        expected = (drawn.min(-1, keepdims=True) / drawn) ** 0.4
        assert np.array([batch.weights for batch in batches]) == pytest.approx(expected, rel=1e-4)
        assert all((batch.obs[..., 0] == batch.rewards).all() for batch in batches)
    shares = [np.add.reduceat(each, [0, 180, 195]) / each.sum() for each in counts]
    assert shares[0] == pytest.approx(shares[1], abs=0.002)


def test_a_new_row_gets_the_highest_priority_that_any_shard_has_seen():
    sharded, _ = unevenly_filled()
    train(sharded, 20)
    sharded.table._limiter.inserted(-(10**9) + 21 * 200)
    sharded.insert(rollout([200], 1000), 0, 3)
    sharded.draw()
    assert sharded.stores[3].state()["priorities"] == pytest.approx(100_000**0.6, rel=1e-4)


def test_a_late_priority_does_not_reach_the_row_that_took_its_place():
    options = off_policy(samples_per_insert=10, replay_capacity=80, prefill=1)
    sharded = Sharded(TRANSITION_SHARDING, options, 2)
    sharded.insert(rollout([40], 0), 0, 0)
    sharded.draw()
    sharded.insert(rollout([20], 100), 0, 0)
    sharded.draw()
    sharded.settle(np.zeros(200, np.float32))
    priorities = sharded.reader.state()["priorities"]
    assert np.median(priorities[:20]) < 0.001 and (priorities[20:] == 1).all()


def test_the_limiter_holds_the_ratio_over_all_shards():
    options = off_policy(samples_per_insert=7, prefill=30)
    sharded, rows = Sharded(TRANSITION_SHARDING, options, 3), 0
    for number in range(300):
        sharded.insert(rollout([8], 8 * number), 0, number % 3)
        while drawn := sharded.draw():
            rows += drawn[0].rewards.size
            sharded.settle(np.ones(200, np.float32))
    assert 0 <= 7 * (300 * 8 - 30) - rows < 200
    assert sharded.table.rows_by_shard() == {0: 200, 1: 200, 2: 200}


def test_a_lost_shard_takes_only_its_own_rows_and_the_ledger_counts_them():
    sharded, _ = unevenly_filled()
    train(sharded, 2)
    sharded.insert(rollout([7], 500), 0, 1)  # The limiter keeps these two waiting.
    sharded.insert(rollout([9], 600), 0, 2)
    sharded.lose(1)
    sharded.table.insert(with_references(rollout([4]), 1, 99), 0, reserved=False)
    sharded.settle(np.ones(200, np.float32))
    rows = {row for batch in train(sharded, 50, np.ones_like) for row in batch.rewards.flat}
    assert rows == {*range(180), *range(195, 200)}
    assert sharded.table.ledger() == Ledger(used=200, lost=11, pending=9, erased=15)
    sharded.lose(0), sharded.lose(2)
    assert sharded.draw()[0] is None


@pytest.mark.parametrize("spaces", [SPACES, IMAGES], ids=["vectors", "images"])
@pytest.mark.parametrize("shards", [1, 2, 7])
def test_a_saved_replay_keeps_its_rows_priorities_and_ages_in_any_number_of_shards(spaces, shards):
    def numbered(first):
        plain = rollout([5], first)
        if spaces is SPACES:
            return plain
        obs = np.repeat(np.arange(first, first + 6, dtype=np.uint8)[:, None], 64, 1)
        return replace(plain, obs=obs[:5], last_obs=obs[5:])

    options = off_policy(replay_capacity=60, samples_per_insert=40)
    first = Sharded(TRANSITION_SHARDING, options, 3, spaces)
    for number in range(21):  # Each shard's ring buffer wraps around.
        first.insert(numbered(5 * number), 0, number % 3)
        if drawn := first.draw():
            first.settle(drawn[0].rewards.ravel())
    state = first.reader.state()
    again = Sharded(TRANSITION_SHARDING, options, shards, spaces, state).reader.state()
    pairs = [set(zip(map(bytes, s["rows"]), s["priorities"], strict=True)) for s in (state, again)]
    assert pairs[0] == pairs[1] and len(pairs[0]) == 60

    single = TransitionTable(options, TableShape(spaces, 1, 1, 8), np.random.default_rng(0))
    single.restore(again)
    single.insert(numbered(200), 0, reserved=False)
    single._limiter.inserted(10**9)
    batches = train(single, 30, np.ones_like)
    kept = {row for batch in batches for row in batch.rewards.flat}
    # Five of the rows from the oldest round of rollouts have made way.
    assert len(kept) == 60 and kept > {*range(60, 105), *range(200, 205)}
    for batch in batches if spaces is IMAGES else ():
        assert (frames.join(batch.obs.flat, (4, 50, 64))[..., 0] == batch.rewards).all()
        assert (frames.join(batch.next_obs.flat, (4, 50, 64))[..., 0] == batch.rewards + 1).all()


@pytest.mark.parametrize("max_uses", [1, 3])
def test_on_policy_batches_are_exactly_those_of_one_table(max_uses):
    options = OnPolicyOptions.parse({"batch_size": 20, "max_uses": max_uses, "max_policy_lag": 3})
    sharded, rng = Sharded(SEGMENT_SHARDING, options, 3), np.random.default_rng(5)
    single = SegmentTable(options, TableShape(SPACES, 1, 1, 8), np.random.default_rng(0))
    version = 0
    for number in range(200):
        new, acted = rollout(rng.integers(1, 6, 3), 20 * number), version - rng.integers(6)
        sharded.insert(new, acted, number % 3)
        single.insert(new, acted, reserved=False)
        while expected := single.draw():
            batch, stats = sharded.draw()
            assert stats == expected[1] and np.array_equal(batch.weights, expected[0].weights)
            for name in ("obs", "last_obs", "rewards", "last"):
                assert np.array_equal(*(getattr(b.rollout, name) for b in (batch, expected[0])))
            errors, version = rng.random(20, np.float32), version + 1
            single.settle(errors), sharded.settle(errors)
    assert version > 50 and sharded.table.ledger() == single.ledger() != Ledger()
    assert sum(len(store._deposits) for store in sharded.stores.values()) < 25


def test_an_on_policy_batch_that_a_lost_shard_spoilt_returns_its_other_rows_to_the_queue():
    sharded = Sharded(SEGMENT_SHARDING, OnPolicyOptions.parse({"batch_size": 16}), 2)
    for number in range(5):
        sharded.insert(rollout([8], 8 * number), 0, number % 2)
    del sharded.stores[1]
    assert sharded.draw()[0] is None
    sharded.table.lose(1)
    sharded.table.take_back(0)
    batch, stats = sharded.draw()
    assert set(batch.rollout.rewards) <= {*range(8), *range(16, 24), *range(32, 40)}
    assert stats.lag_max == 0 and sharded.table.ledger() == Ledger(lost=16, pending=8)
