"""Which function is charged for the time spent in a library, on profiles with worked numbers."""

import json

import gymnasium
import pytest

from rollbench.actors import collector
from rollbench.actors.envs import synthetic
from rollbench.actors.inspection.describing import describe_env
from rollbench.bench.commands.profile.attribution import rank
from rollbench.bench.harness.ownership import Ownership

SLEEP = ("~", 0, "<built-in method time.sleep>")


def ranked(*calls):
    """Rank a profile given as (caller, callee, own seconds, total seconds) tuples.

    Functions with names in capitals count as the user's code.
    """

    def key(name):
        return SLEEP if name == "sleep" else ("mine.py" if name.isupper() else "lib.py", 1, name)

    stats = {}
    for caller, callee, own, total in calls:
        _, count, own_sum, total_sum, callers = stats.get(key(callee), (0, 0, 0, 0, {}))
        callers = callers | ({key(caller): (1, 1, own, total)} if caller else {})
        stats[key(callee)] = (count + 1, count + 1, own_sum + own, total_sum + total, callers)
    functions = rank(stats, lambda file: file == "mine.py")
    assert sum(each.own_seconds for each in functions) == pytest.approx(sum(c[2] for c in calls))
    return [(f.name, pytest.approx(f.own_seconds), f.mostly_in) for f in functions if f.own_seconds]


def test_a_librarys_time_goes_to_the_nearest_function_of_yours():
    assert ranked(
        (None, "loop", 1, 20),
        ("loop", "WRAPPER", 0.5, 19),
        ("WRAPPER", "time_limit", 1.5, 18.5),
        ("time_limit", "STEP", 3, 17),
        ("STEP", "request", 4, 14),
        ("request", "sleep", 10, 10),
    ) == [("STEP", 17, "time.sleep"), ("WRAPPER", 2, "time_limit"), ("loop", 1, None)]


def test_a_shared_library_is_split_among_its_callers():
    assert ranked(
        (None, "loop", 0, 16),
        ("loop", "STEP", 0, 12),
        ("STEP", "get", 3, 12),
        ("loop", "get", 1, 4),
        ("get", "sleep", 12, 12),
    ) == [("STEP", 12, "time.sleep"), ("get", 4, "time.sleep")]


def test_recursion_in_a_library_hides_nothing():
    assert ranked(
        (None, "STEP", 1, 10),
        ("STEP", "deepcopy", 1, 9),
        ("deepcopy", "copy_dict", 2, 8),
        ("copy_dict", "deepcopy", 2, 6),
        ("copy_dict", "sleep", 4, 4),
    ) == [("STEP", 10, None)]


def test_your_code_is_what_is_not_installed_and_the_envs_own():
    yours = Ownership(describe_env("Pendulum-v1", {}).module)
    pendulum = gymnasium.envs.classic_control.pendulum
    assert yours(__file__) and yours(pendulum.__file__)
    theirs = (json.__file__, gymnasium.core.__file__, collector.__file__, synthetic.__file__)
    assert not any(map(yours, (*theirs, "~", "<frozen os>", "python/ray/_raylet.pyx")))
    assert Ownership("pytest.submodule")(pytest.__file__)
