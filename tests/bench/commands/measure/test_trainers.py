"""`measure` is accurate on real, unmodified trainers. The `measure` benchmark also covers RLlib."""

import sys

import pytest

from tests.bench.commands.measure.trainers.checks import HERE, checked
from tests.needs import module

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    "words", [("single_file.py", 2), ("with_sb3.py", 2, "dummy"), ("with_sb3.py", 1, "subproc")]
)
def test_the_count_is_the_envs_own_and_the_rate_the_trainers(words, tmp_path):
    if "sb3" in words[0]:
        module("stable_baselines3")
    run, steps, rate = checked([sys.executable, HERE / words[0], *words[1:]], tmp_path, seconds=2)
    assert run.envs == words[1]
    assert 0 <= steps - run.total_steps <= run.envs  # The stop may come within a vector's step.
    assert run.steps / run.seconds == pytest.approx(rate, rel=0.05)
