"""Memory that grows with every repeat gets a warning, and memory that settles does not."""

from dataclasses import replace
from pathlib import Path

import pytest

from rollbench.analysis import sweep_warnings
from rollbench.bench import load, sweep

LEAKING = """
import gymnasium
kept = []
def make():
    kept.append(b"x" * 30_000_000)
    return gymnasium.make("CartPole-v1")
"""


@pytest.mark.parametrize(
    ("megabytes", "step"),
    [
        ([300, 500, 700], 200),
        ([300, 500, 700, 300, 500], 200),  # resumed, in new processes
        (range(100, 200, 2), 2),
        ([100, 400], None),
        ([100, 400, 401], None),
        ([100, 103, 106, 109, 112], None),
        ([100, 400, 100, 400, 100], None),
    ],
)
def test_steady_growth_is_a_leak(megabytes, step):
    result = load(Path(__file__).parents[1] / "release/1e8a926/sweep")
    point = result.points[1]
    point.repeats = [
        replace(point.repeats[0], memory_bytes={"actor": n * 10**6}) for n in megabytes
    ]
    found = [warning.split(" from")[0] for warning in sweep_warnings.warnings(result)]
    assert found == ([f"An actor grew by {step} MB"] if step else [])


def test_a_sweep_of_a_leaking_env_says_so(tmp_path):
    (tmp_path / "leaking.py").write_text(LEAKING)
    options = {"backend": "serial", "actors": 1, "envs_per_actor": 1, "batch_size": 32}
    result = sweep(f"{tmp_path}/leaking.py:make", seconds=0.01, repeats=4, **options)
    assert any("looks like a leak" in warning for warning in result.warnings)
