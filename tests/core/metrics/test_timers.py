from rollbench.core.metrics.ledger import Ledger
from rollbench.core.metrics.timers import PhaseTimer, Usage


def test_laps_give_all_of_the_time_to_phases():
    timer = PhaseTimer(iter([0.0, 1.0, 4.0, 10.0]).__next__)
    assert [timer.lap("env_step"), timer.lap("transport"), timer.lap("env_step")] == [1, 3, 6]
    timer.move(2, "transport", "blocked")
    usage = timer.usage(samples=5)
    assert usage.phases == {"env_step": 7, "transport": 1, "blocked": 2}
    assert (usage.seconds, usage.busy, usage.share("env_step", "transport")) == (10, 8, 0.8)


def test_a_difference_of_usages_covers_phases_that_only_one_has():
    later, earlier = Usage({"update": 5, "blocked": 1}, 4, 2, 9), Usage({"update": 2}, 1, 1, 3)
    assert later - earlier == Usage({"update": 3, "blocked": 1}, 3, 1, 6)


def test_a_ledger_that_is_one_sample_short_does_not_balance():
    assert (Ledger(10, 4, 3) + Ledger(lost=2, pending=1)).balanced
    assert not Ledger(10, 4, 3, 2, 0).balanced
