"""The public Python API, as docs/running.md and the example use it."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from rollbench import bench

ROOT = Path(__file__).parents[2]


def test_the_public_names_are_exactly_those_documented():
    manual = (ROOT / "docs/running.md").read_text()
    documented = re.findall(r"^\| `(\w+)[(`]", manual, re.MULTILINE)
    assert sorted(documented) == sorted(bench.__all__)
    assert all(callable(getattr(bench, name)) for name in documented)


def test_a_format_that_does_not_apply_is_refused():
    result = bench.train("CartPole-v1", backend="serial", max_steps=1, eval_episodes=1)
    assert "Mean return" in bench.render(result)
    with pytest.raises(bench.BadInput, match="'answer'"):
        bench.render(result, "answer")


@pytest.mark.ray
@pytest.mark.slow
def test_the_example_sweeps_twice_in_one_process():
    output = subprocess.check_output(
        [sys.executable, ROOT / "examples/sweep_and_compare.py"], text=True
    )
    assert output.startswith("Use ") and "one process" in output
    assert "8 actors" in output and "regressed: " in output
