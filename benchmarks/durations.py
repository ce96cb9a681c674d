"""Times whole commands from launch to exit, alternating this checkout with an earlier release.

The profile uses an env that waits 4 ms a step. This version shrinks the batch for such a slow env
and that release does not, so the two do different amounts of work.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.page import ratios, show_details, spread, table
from benchmarks.peers.environment import inherited

RELEASE = "1e8a926"
ROOT = Path(__file__).parents[1]
_FOLDERS = ("core", "actors", "learner", "engine", "experiments", "services", "proto")
_SLOW_ENV = ("Synthetic-v0", "--env-kwargs", '{"wait_ms": 4}')


def sweep() -> str:
    return _beside_release(("sweep", "CartPole-v1"), rounds=2, most=2 / 3)


def profile() -> str:
    return _beside_release(("profile", *_SLOW_ENV), rounds=1, most=1 / 5)


def timed(*arguments: str, root: Path = ROOT) -> tuple[float, dict[str, Any]]:
    """Run a command of the checkout at `root`, and return its wall time and its JSON result."""
    path = {"PYTHONPATH": ":".join(str(root / folder) for folder in _FOLDERS)}
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "rollbench.cli", *arguments]
        began = time.perf_counter()
        output = subprocess.check_output(
            [*command, f"--out={out}", "--device=cpu", "--json"], env=inherited() | path, cwd=root
        )
        return time.perf_counter() - began, json.loads(output)


def _beside_release(arguments: tuple[str, ...], rounds: int, most: float) -> str:
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", RELEASE], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        roots = {"this version": ROOT, f"`{RELEASE}`": Path(folder)}
        # A first, untimed run fills the caches of bytecode and compiled code.
        for root in roots.values():
            timed("train", "CartPole-v1", "--max-steps=1", root=root)
        runs: dict[str, list[tuple[float, dict[str, Any]]]] = {name: [] for name in roots}
        for index in range(rounds):
            for name in list(roots)[:: -1 if index % 2 else 1]:
                runs[name].append(timed(*arguments, root=roots[name]))
    seconds = {name: [each for each, _ in found] for name, found in runs.items()}
    rows = [
        (name, spread(seconds[name]), spread([w for _, result in found for w in _widths(result)]))
        for name, found in runs.items()
    ]
    share = ratios(*seconds.values())
    show_details(table(["version", "seconds", "width of the intervals, % of the rate"], rows))
    return (
        f"It takes {rows[0][1]} s, which is {spread(share)} of the time of `{RELEASE}`. "
        f"Target at most {most:.2f}: {'met' if median(share) <= most else '**missed**'}."
    )


def _widths(result: dict[str, Any]) -> list[float]:
    points = result.get("points", []) + result.get("baselines", [])
    rates = [point["samples_per_second"] for point in points]
    rates += [case["per_second"] for case in result.get("cases", [])]
    return [100 * (rate["high"] - rate["low"]) / rate["median"] for rate in rates]
