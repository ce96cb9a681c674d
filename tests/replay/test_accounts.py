from rollbench.core.data.messages import Episodes, HandOff
from rollbench.core.metrics.ledger import Ledger
from rollbench.core.metrics.timers import Usage
from rollbench.replay.replay import Replay
from tests.jobs import rollout
from tests.replay.test_tables import ppo_table

SIZES = [4, 3, 2, 1]


def replay_after(*sequences):
    replay = Replay(ppo_table(batch=50, lag=0), actors=1)
    for sequence in sequences:
        usage = Usage({"env_step": sequence + 1}, samples=sum(SIZES[: sequence + 1]))
        replay.receive(HandOff(0, sequence, 0, rollout([SIZES[sequence]]), Episodes(), usage))
    return replay


def test_a_hand_off_that_comes_twice_or_out_of_order_counts_once():
    replay = replay_after(1, 0, 1, 3, 2, 0)
    assert replay.ledger({0: SIZES}) == Ledger(collected=10, pending=10)
    assert replay.snapshot().latest[0].samples == 10


def test_hand_offs_that_never_came_are_lost():
    assert replay_after(0, 2).ledger({0: SIZES}) == Ledger(collected=10, lost=4, pending=6)


def test_an_actor_that_miscounts_unbalances_the_ledger():
    assert not replay_after(0, 1).ledger({0: [4, 4]}).balanced


def test_a_dead_actor_is_accounted_for_by_its_last_hand_off():
    assert replay_after(0, 2).ledger({}) == Ledger(collected=9, lost=3, pending=6)


def test_a_dead_actors_room_is_freed_and_its_late_rollouts_are_ignored():
    replay = Replay(ppo_table(batch=8, size=4, lag=0), actors=2)
    assert [replay.reserve(0), replay.reserve(0), replay.reserve(1)] == [True, True, False]
    assert replay.forget(0) == 2
    replay.receive(HandOff(0, 0, 0, rollout([4]), Episodes(), Usage(samples=4)))
    assert replay.reserve(1)
    assert replay.ledger({}) == Ledger()
