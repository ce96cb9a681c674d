"""Measures how often `ab` fails identical code, and how often it catches a real slowdown.

`ab` runs as a whole command with its defaults, on the projects in ab_projects.py. Two commands run
at a time, while bursts.py loads every core in random bursts of up to 2 s.

`python -m benchmarks.ab CASE… [--runs N]` runs single cases, and does not edit the manual.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import click

from benchmarks import ab_projects as projects
from benchmarks.page import spread, table

AT_ONCE = 2
_LOGGED = ("scope", "paced", "change", "ratio", "low", "high", "warnings")


class Case(NamedTuple):
    title: str
    project: Callable[[], projects.Project]
    runs: int
    target: str  # How many of the runs should report a regression.


CASES = {
    "identical": Case("identical", projects.identical, 40, "at most 1"),
    "env": Case("10% more work in the env", partial(projects.slower_env, 0.1), 20, "at least 19"),
    "child": Case("30% more work in a child process", projects.slower_child, 2, "all"),
    "installed": Case("20% more work in an installed package", projects.slower_package, 2, "all"),
    "network": Case("a seventh block in a ResNet", projects.slower_network, 2, "all"),
    "algorithm": Case("more work in an algorithm", projects.slower_algorithm, 2, "all"),
    "harmless": Case("an edit that costs nothing", projects.harmless, 6, "none"),
    "borderline": Case("5% more work in the env", partial(projects.slower_env, 0.05), 6, "any"),
}


def ab() -> str:
    return _measure(["identical"])


def slower_env() -> str:
    return _measure(["env"])


def planted() -> str:
    return _measure(["child", "installed", "network", "algorithm"])


def borderline() -> str:
    """Measure a harmless edit and a 5% slowdown. Most of these runs use their whole time budget."""
    return _measure(["harmless", "borderline"])


def _measure(names: Sequence[str], runs: int | None = None) -> str:
    made = {name: CASES[name].project() for name in names}
    order = [name for name in names for _ in range(runs or CASES[name].runs)]
    found: dict[str, list[dict[str, Any]]] = {name: [] for name in names}
    with subprocess.Popen([sys.executable, Path(__file__).with_name("bursts.py")]) as load:
        try:
            with ThreadPoolExecutor(AT_ONCE) as pool:
                for name, run in zip(order, pool.map(_run, map(made.get, order)), strict=True):
                    found[name].append(run)
                    print(name, json.dumps(run), file=sys.stderr)
        finally:
            load.kill()
    header = ["NEW", "regressions", "target", "outcomes", "function named", "NEW ÷ BASE", "seconds"]
    return table(header, [_row(CASES[name], made[name].culprit, found[name]) for name in names])


def _run(project: projects.Project) -> dict[str, Any]:
    """Run `rollbench ab` as CI would, on the project's uncommitted edit."""
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary, "project")
        variables = os.environ | project.write(folder)
        program = Path(sys.executable).with_name("rollbench")
        command = [program, "ab", *project.arguments, "--base", "HEAD", "--json"]
        began = time.monotonic()
        done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
    assert done.stdout, done.stderr
    result = json.loads(done.stdout)
    base, new = (Counter(result[side]["functions"]) for side in ("base", "new"))
    return {
        "status": done.returncode,
        "seconds": time.monotonic() - began,
        "function": max(new - base, key=(new - base).get, default=None),
        **{name: result[name] for name in _LOGGED},
    }


def _row(case: Case, culprit: str | None, runs: list[dict[str, Any]]) -> list[str]:
    outcomes = Counter(run["change"] for run in runs).most_common()
    return [
        case.title,
        f"{sum(run['status'] != 0 for run in runs)} of {len(runs)}",
        case.target,
        ", ".join(f"{count} {outcome}" for outcome, count in outcomes),
        f"{sum(run['function'] == culprit for run in runs)} of {len(runs)}" if culprit else "",
        spread([run["ratio"] for run in runs]),
        spread([run["seconds"] for run in runs]),
    ]


@click.command()
@click.argument("names", nargs=-1, required=True, type=click.Choice(list(CASES)))
@click.option("--runs", type=click.IntRange(1), help="Run each case this many times.")
def main(names: tuple[str, ...], runs: int | None) -> None:
    print(_measure(names, runs))


if __name__ == "__main__":
    main()
