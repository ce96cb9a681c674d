"""Tests how `compare` allows for the machine's speed, and which costs it blames for a change."""

from pathlib import Path

import pytest

from rollbench import bench
from rollbench.analysis import summary
from rollbench.analysis.compare.comparison import compare
from rollbench.core.metrics.device import DeviceReport
from rollbench.core.metrics.ledger import Ledger
from rollbench.core.metrics.measurements import HostLoad, Repeat
from rollbench.core.metrics.timers import Usage
from rollbench.results.profile import PROFILED, ProfileResult
from tests.fakes import HOSTILE, around, pending, sweep

RELEASES = Path(__file__).parents[2] / "release"


def measured(rate, speeds, cores_used=2.0, noise=0.01):
    """Return a sweep in which inference takes 2 ms a sample, and the env all other time."""
    point = pending(1)
    for each, speed in zip(around(rate, noise), speeds, strict=True):
        actors = Usage({"env_step": 1 - 0.002 * each, "inference": 0.002 * each}, samples=each)
        learner = Usage({"update": 0.001 * each, "blocked": 1 - 0.001 * each}, samples=each)
        repeat = Repeat(
            *(1.0, 3, each, 100, each, each, 0.0, 0, 1.0, None, actors, Usage(), learner),
            *([HostLoad("here", 2, cores_used, 1, True)], {}, DeviceReport("cpu", 1), Ledger()),
            machine_speed=speed,
        )
        summary.add_repeat(point, repeat)
    return sweep(point)


@pytest.mark.parametrize(
    ("rate", "speeds", "cores_used", "change"),
    [
        (72, around(1), 2, "slower"),
        (72, around(0.72), 2, "inconclusive"),
        (72, around(0.9, 0.3), 2, "inconclusive"),  # too unsteady to rule it out
        (50, around(0.72), 2, "slower"),  # more than the machine explains
        (72, around(0.72), 0.2, "slower"),  # the env waits, and the cores are idle
        (72, [None] * 5, 2, "slower"),  # an older result
        (130, around(1.3), 2, "inconclusive"),
        (130, around(1), 2, "faster"),
        (100, around(1.3), 2, "inconclusive"),  # a quicker machine may hide slower code
        (100, around(1), 2, "no change"),
    ],
)
def test_a_difference_that_the_machine_explains_is_inconclusive(rate, speeds, cores_used, change):
    outcome = compare(measured(100, around(1), cores_used), measured(rate, speeds, cores_used))
    assert outcome.points[0].change == change
    assert ("rollbench ab" in bench.render(outcome, "markdown")) == (change == "inconclusive")


def test_every_repeat_of_a_sweep_has_the_machines_speed():
    small = {"backend": "serial", "actors": 1, "seconds": 0.05, "repeats": 2, "batch_size": 64}
    first, second = bench.sweep("Synthetic-v0", **small).points[0].repeats
    assert 0 < first.machine_speed != second.machine_speed > 0


def test_the_phase_whose_time_per_sample_changed_is_named():
    outcome = compare(measured(100, around(1)), measured(80, around(1)))
    [shift] = outcome.points[0].phases
    assert shift.name == "actors: env step"
    assert (shift.base, shift.new) == pytest.approx((0.008, 0.0105))
    assert "is in actors: env step (+2.50 ms a sample)" in bench.render(outcome, "markdown")


def test_two_profiles_name_the_users_function_though_it_has_moved():
    stored = bench.load(RELEASES / "1e8a926/profile")

    def profile(rate, line, seconds):
        result = ProfileResult.model_validate(stored.model_dump())
        for case in result.cases:
            case.per_second.values = around(rate)
            case.per_second.median = rate / 2 if case.name == PROFILED else rate
        role, like = result.roles[0], result.roles[0].functions[0]
        own = {"yours": True, "file": f"/{line}/env.py", "line": line}
        role.seconds = sum(seconds.values())
        role.functions = [
            like.model_copy(update=own | {"name": name, "own_seconds": spent})
            for name, spent in seconds.items()
        ]
        return result

    base = profile(100, 1, {"large": 8, HOSTILE: 1, "small": 1})
    outcome = compare(base, profile(50, 9, {"large": 8, HOSTILE: 10, "small": 2}))
    functions = outcome.points[0].functions
    assert [each.name for each in functions] == [f"{HOSTILE} (env.py)", "small (env.py)"]
    assert (functions[0].base, functions[0].new) == pytest.approx((0.002, 0.02))
    text = bench.render(outcome, "markdown")
    assert "your function `` =1+1 <script>" in text and "\n# next" not in text


def test_a_noisy_ratio_whose_interval_holds_the_machines_change_is_inconclusive():
    outcome = compare(measured(100, around(1)), measured(48, around(0.56), noise=0.3))
    (point,) = outcome.points
    assert point.p_value < 0.01 and (point.change, point.drifted) == ("inconclusive", True)
    assert any("workload at 0.56 times its speed in BASE." in each for each in outcome.warnings)
