"""Compares the settings that `tune` finds with an exhaustive grid search, on six varied envs.

The grid is every combination of 1, 2 and 4 actors or one process; 2, 8, 32 and 128 envs each; the
env's usual stepping, threads, and threads with `--step-ready 0.25`; and 1 and 2 learner threads.
Each point gets one window, fitted to 2 s as `tune` fits its own. The faster half get a second
window, and the best four get three more at their real batch size.

`tune` then runs as a whole command, with a fifth of the grid's time as its budget, up to 60 s.
Right afterwards, its winner and the grid's best take turns for five windows each. In the detailed
table, "÷ the best" is the median ratio of those pairs, and "fresh" is the winner's median rate.
`tune` can beat the grid, since it also tries other rollout lengths and env counts.
"""

import json
import shlex
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from statistics import fmean, median
from typing import Any

from benchmarks import rig, staging
from benchmarks.durations import timed
from benchmarks.page import ratios, show_details, table
from benchmarks.workloads import Options
from rollbench.bench import machine
from rollbench.bench.commands.tune.space import Candidate
from rollbench.bench.harness import env_trials, short_windows
from rollbench.bench.harness.setup import Setup, Site
from rollbench.config.job import Job
from rollbench.config.settings import Settings
from rollbench.core.errors import BadInput
from rollbench.core.metrics.survey import Survey
from rollbench.results.common import variant
from rollbench.results.figures import figure, typed
from rollbench.runtime.interface import Runtime
from rollbench.runtime.stalls import undisturbed
from rollbench.runtime.window import WindowTask

MOST_BUDGET, SEEDS, WINDOW = 60, (0, 1), 2.0
LEADERS, ROUNDS = 4, 3  # The grid's last stage measures the 4 best points 3 times each.
PAIRS = 5  # The pairs of windows that compare a winner of `tune` with the grid's best.
_HERE = Path(__file__).resolve().parent
_WAITING = f"{_HERE}/envs.py:Waiting"
ENVS: dict[str, Options] = {
    "cheap and native": {"env": "CartPole-v1"},
    "computing": {"env": f"{_HERE}/particles.py:Particles", "batch_size": 512},
    "waiting": {"env": _WAITING, "env_kwargs": {"step": 5}},
    "straggling": {
        "env": _WAITING,
        "env_kwargs": {"step": 4, "pause": 100, "pause_every": 100, "random_pauses": True},
    },
    "costly to reset": {"env": _WAITING, "env_kwargs": {"step": 1, "reset": 100, "spread": 0.5}},
    "images": {"env": f"{_HERE}/peers/pixels.py:Pixels", "batch_size": 128, "epochs": 1},
}
_STEPPING = ({}, {"vectorization": "threads"}, {"vectorization": "threads", "step_ready": 0.25})
_WIRING = (*({"actors": n} for n in (1, 2, 4)), {"actors": 1, "backend": "serial"})
GRID = [
    wiring | stepping | {"envs_per_actor": envs, "learner_threads": threads}
    for wiring, envs, stepping, threads in product(_WIRING, (2, 8, 32, 128), _STEPPING, (1, 2))
]


def tune() -> str:
    header = ["env", "the grid's best", "`tune` chose", "÷ the best", "stated ÷ fresh"]
    header += ["s ÷ budget", "÷ the grid's time"]
    rows, shares, stated = zip(
        *(search for name, options in ENVS.items() for search in _searches(name, options)),
        strict=True,
    )
    targets = ["target", "", "", "at least 0.9", "0.9 to 1.1", "at most 1.15", "at most 0.2"]
    show_details(table(header, [*rows, targets]))
    return (
        f"In {sum(share >= 0.9 for share in shares)} of {len(rows)} searches, the winner has at "
        f"least 0.9 of the rate of the grid's best. The least is {min(shares):.2f}. In "
        f"{sum(abs(each - 1) <= 0.1 for each in stated)}, the stated rate is within 10% of a fresh "
        f"measurement. Its error ranges from {min(stated) - 1:+.0%} to {max(stated) - 1:+.0%}."
    )


def _searches(name: str, options: Options) -> Iterator[tuple[list[str], float, float]]:
    """Run `tune` once for each seed, and yield a table row and two ratios for each search.

    The ratios are the winner's rate to the grid's best, and the rate that `tune` stated to a fresh
    measurement.
    """
    grid = _searched_grid(name, options)
    best, budget = grid["ranked"][0][1], min(MOST_BUDGET, int(grid["seconds"] / 5))
    flags = shlex.split(typed({n: v for n, v in options.items() if n != "env"}))
    rows = []
    for seed in SEEDS:
        seconds, result = timed(
            "tune", options["env"], *flags, f"--budget={budget}", f"--seed={seed}"
        )
        chosen = result["best"]
        winner = {n: v for n, v in chosen["settings"].items() if n in Candidate._fields}
        with rig.started(4) as runtime:
            ours, theirs = _Bench(runtime, options).in_turn([winner, best], PAIRS)
        share = median(ratios(ours, theirs))
        stated = chosen["samples_per_second"]["median"] / median(ours)
        rows.append(
            [
                name * (not rows),
                _name(best) * (not rows),
                _name(chosen["overrides"] | {n: chosen[n] for n in Candidate._fields[:2]}),
                _marked(share, share >= 0.9),
                _marked(stated, abs(stated - 1) <= 0.1),
                f"{seconds:.0f} ÷ {budget}",
                _marked(seconds / grid["seconds"], seconds <= grid["seconds"] / 5),
            ]
        )
        print(*rows[-1], *map(figure, ours + theirs), sep=" | ", file=sys.stderr, flush=True)
        yield rows[-1], share, stated


def _searched_grid(name: str, options: Options) -> dict[str, Any]:
    """Search the grid, or load an earlier search of it.

    The result has the `seconds` that the search took, and the best points `ranked` with their
    rates.
    """
    file = staging.RUNS / f"grid {name}.json"
    if not file.exists():
        began = time.monotonic()
        with rig.started(4) as runtime:
            bench = _Bench(runtime, options)
            first = _ranked(map(bench.screened, GRID), GRID)
            rates, half = zip(*first[: len(first) // 2], strict=True)
            second = _ranked(map(fmean, zip(rates, map(bench.screened, half), strict=True)), half)
            leaders = [each for _, each in second[:LEADERS]]
            ranked = _ranked(map(median, bench.in_turn(leaders, ROUNDS)), leaders)
        found = {"seconds": time.monotonic() - began, "ranked": ranked}
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(found))
    return json.loads(file.read_text())


def _ranked(rates: Iterable[float], points: Sequence[Options]) -> list[tuple[float, Options]]:
    return sorted(zip(rates, points, strict=True), key=lambda pair: -pair[0])


def _name(point: Options) -> str:
    rest = {n: v for n, v in point.items() if n not in Candidate._fields[:2]}
    return f"{point['actors']} × {point['envs_per_actor']} {variant(rest)}".strip()


def _marked(value: float, met: bool) -> str:
    return f"{value:.2f}" if met else f"**{value:.2f}**"


class _Bench:
    def __init__(self, runtime: Runtime, options: Options) -> None:
        self._runtime, self._options = runtime, options | {"device": "cpu"}
        self._site = Site(machine.describe(), None, None)
        alone = self._setup({"actors": 1, "envs_per_actor": 1}).jobs[0]
        self._survey: Survey = env_trials.take_survey(runtime, alone, 0.5)
        self._fastest = 300.0

    def screened(self, changes: Options) -> float:
        try:
            setup = self._setup(changes)
        except BadInput:  # The point would exceed the policy lag bound.
            return 0.0
        s = setup.settings
        stepping = s.actors[0] * (1 if s.vectorization == "sync" else s.envs_per_actor[0])
        rate = min(self._fastest, stepping / self._survey.sample_seconds)
        found = self._run(*short_windows.fitted(setup, self._survey, rate, WINDOW, False))
        self._fastest = max(self._fastest, found)
        return found

    def in_turn(self, points: list[Options], rounds: int) -> list[list[float]]:
        """Measure the points alternately in full windows, and return each point's rates."""
        rates: list[list[float]] = [[] for _ in points]
        for number in range(rounds):
            for each, found in list(zip(points, rates, strict=True))[:: -1 if number % 2 else 1]:
                found.append(self._fresh(each))
        return rates

    def _fresh(self, changes: Options) -> float:
        setup = self._setup(changes | {"seconds": 1.5})
        (job,) = setup.jobs
        window = env_trials.window_for(job, self._survey, setup.settings)
        return self._run(job, replace(window, longest=3))

    def _setup(self, changes: Options) -> Setup:
        return Setup(self._site, Settings.parse(self._options | changes), {})

    def _run(self, job: Job, window: WindowTask) -> float:
        return undisturbed(lambda: self._runtime.run(job, window, id), 0, print).samples_per_second
