"""The order in which the commands interleave their repeats."""

from rollbench.bench.harness.schedule import Schedule


def test_every_other_pass_is_reversed():
    turns = list(Schedule("abc").turns(3))
    assert "".join(turn.item for turn in turns) == "abccbaabc"
    assert [turn.repeat for turn in turns] == [0, 0, 0, 1, 1, 1, 2, 2, 2]


def test_a_seed_shuffles_each_pass_and_repeats_its_order():
    def passes(seed):
        schedule = Schedule("abcdef", shuffle_seed=seed)
        return ["".join(schedule.next_pass()) for _ in range(4)]

    assert {"".join(sorted(each)) for each in passes(0)} == {"abcdef"}
    assert len(set(passes(0))) == 4
    assert passes(0) == passes(0) != passes(1)
