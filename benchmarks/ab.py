"""How often `ab` cries wolf, and how often it catches more work, on a machine that is disturbed."""

import json
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from timeit import timeit
from typing import Any

from benchmarks import particles
from benchmarks.page import spread, table

ROUNDS, AT_ONCE = 20, 2
EACH_ROUND = (0.0, 0.1, 0.0, 0.05)  # the extra work
TARGETS = {0.0: "at most 1", 0.1: "at least 19", 0.05: "none"}
PLANTED = "collide (particles.py)"


def ab() -> str:
    share, runs = _share_of_collide(), defaultdict(list)
    with subprocess.Popen([sys.executable, Path(__file__).with_name("bursts.py")]) as load:
        try:
            with ThreadPoolExecutor(AT_ONCE) as pool:
                extras = EACH_ROUND * ROUNDS
                checks = [round(particles.CHECKS * (1 + extra / share)) for extra in extras]
                for extra, run in zip(extras, pool.map(_run, checks), strict=True):
                    runs[extra].append(run)
                    print(f"+{extra:.0%}", json.dumps(run), file=sys.stderr)
        finally:
            load.kill()
    header = ["NEW's work", "regressions", "target", "outcomes", "function named", "NEW ÷ BASE"]
    return table([*header, "seconds"], [_row(extra, each) for extra, each in runs.items()])


def _share_of_collide() -> float:
    """Of the env's time, resets included."""
    env = particles.Particles()
    env.reset(seed=0)

    def share() -> float:
        step, reset, collide = (
            timeit(work, timer=time.thread_time, number=1)
            for work in (lambda: env.step(0), env.reset, lambda: particles.collide(env._balls))
        )
        return collide / (step + reset / 90)

    return median(share() for _ in range(300))


def _run(checks: int) -> dict[str, Any]:
    """The whole command, as CI would run it, on an edit that is not committed."""
    source = Path(particles.__file__).read_text()
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "particles.py")
        file.write_text(source)
        git = ["git", "-C", folder, "-c", "user.name=rollbench", "-c", "user.email="]
        for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "Base"]):
            subprocess.run([*git, *arguments], check=True)
        file.write_text(source.replace(f"CHECKS = {particles.CHECKS}", f"CHECKS = {checks}"))
        command = [Path(sys.executable).with_name("rollbench"), "ab", "particles.py:Particles"]
        began = time.monotonic()
        done = subprocess.run(
            [*command, "--base", "HEAD", "--json"], cwd=folder, capture_output=True, text=True
        )
    assert done.stdout, done.stderr
    result = json.loads(done.stdout)
    base, new = (Counter(result[side]["functions"]) for side in ("base", "new"))
    return {
        "status": done.returncode,
        "seconds": time.monotonic() - began,
        "function": max(new - base, key=(new - base).get, default=None),
        **{name: result[name] for name in ("change", "ratio", "low", "high", "p_value")},
    }


def _row(extra: float, runs: list[dict[str, Any]]) -> list[str]:
    outcomes = Counter(run["change"] for run in runs).most_common()
    return [
        f"{extra:.0%} more" if extra else "identical",
        f"{sum(run['status'] != 0 for run in runs)} of {len(runs)}",
        TARGETS[extra],
        ", ".join(f"{count} {outcome}" for outcome, count in outcomes),
        f"{sum(run['function'] == PLANTED for run in runs)} of {len(runs)}" if extra else "",
        spread([run["ratio"] for run in runs]),
        spread([run["seconds"] for run in runs]),
    ]
