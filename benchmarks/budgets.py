"""Times sweeps against their --budget, and against the estimate that they print without one."""

import re
import shlex
import subprocess
import sys
import tempfile
import time
from itertools import pairwise

from benchmarks.durations import ROOT
from benchmarks.page import table

_TOWER = "benchmarks/board.py:Board --network benchmarks/tower.py:tower"
# The env and its options, the budget in seconds, and smaller sizes for the sweep without a budget.
WORKLOADS = {
    "CartPole": ("CartPole-v1", 30, "--repeats 3"),
    "waits 20 ms": (
        "Synthetic-v0 --env-kwargs '{wait_ms: 20}'",
        60,
        "--batch-size 64 --envs-per-actor 2 --repeats 2",
    ),
    "tower of 2M weights": (_TOWER, 90, "--batch-size 128 --actors 1,2 --repeats 2"),
}
_ESTIMATE = re.compile(r"should take about ([\d.]+) (s|min|h) more")
_UNITS = {"s": 1, "min": 60, "h": 3600}


def budgets() -> str:
    rows, silences = [], []
    for name, (arguments, budget, sizes) in WORKLOADS.items():
        budgeted, free = (
            _lines(f"sweep {arguments} {more}") for more in (f"--budget {budget}", sizes)
        )
        at, told = next((at, found) for at, line in free if (found := _ESTIMATE.search(line)))
        estimate = float(told[1]) * _UNITS[told[2]]
        rows.append(
            (name, budget, f"{budgeted[-1][0]:.0f}", f"{estimate / (free[-1][0] - at):.2f}")
        )
        silences += _longest_silence(budgeted), _longest_silence(free)
    checked = _lines(f"check {_TOWER}")
    silence = max(*silences, _longest_silence(checked))
    return (
        f"{table(['env', '`--budget`', 'seconds', 'first estimate ÷ time, without one'], rows)}\n\n"
        f"`check` of the tower takes {checked[-1][0]:.0f} s. The longest silence is "
        f"{silence:.1f} s."
    )


def _lines(arguments: str) -> list[tuple[float, str]]:
    """Run a command, and return each line of its output with the seconds since its launch."""
    began, words = time.perf_counter(), shlex.split(arguments)
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "rollbench.cli", *words]
        command += ["--out", out] * (words[0] == "sweep")
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with subprocess.Popen(command, cwd=ROOT, text=True, **pipes) as process:
            lines = [(time.perf_counter() - began, line) for line in process.stdout]
    print(*(f"{at:5.1f} {line}" for at, line in lines), sep="", flush=True)
    if process.returncode:
        raise RuntimeError(f"rollbench {arguments} failed")
    return [(0.0, ""), *lines, (time.perf_counter() - began, "")]


def _longest_silence(lines: list[tuple[float, str]]) -> float:
    return max(later - earlier for (earlier, _), (later, _) in pairwise(lines))
