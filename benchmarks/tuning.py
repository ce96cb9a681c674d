"""`tune` against an exhaustive grid, on six unlike envs."""

import shlex
import sys
import time
from dataclasses import replace
from itertools import product
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks import rig
from benchmarks.durations import timed
from benchmarks.page import table
from rollbench.bench import env_trials, machine
from rollbench.bench.setup import Setup, Site
from rollbench.bench.tuning import windows
from rollbench.bench.tuning.space import Candidate
from rollbench.config.job import Job
from rollbench.config.settings import Settings
from rollbench.core.errors import BadInput
from rollbench.core.survey import Survey
from rollbench.results.common import variant
from rollbench.results.figures import figure, typed
from rollbench.runtime.interface import Runtime
from rollbench.runtime.stalls import undisturbed
from rollbench.runtime.window import Measure

BUDGET, SEEDS, ROUNDS, WINDOW = 40, (0, 1), 3, 2.0
_HERE = Path(__file__).resolve().parent
_WAITING = f"{_HERE}/envs.py:Waiting"
ENVS: dict[str, dict[str, Any]] = {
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
    header = [
        "env",
        "`tune` chose",
        "÷ the grid's best",
        "stated ÷ fresh",
        "s",
        "÷ the grid's time",
    ]
    rows = [row for name, options in ENVS.items() for row in _rows(name, options)]
    targets = [
        "target",
        "",
        "at least 0.9",
        "0.9 to 1.1",
        f"at most {1.15 * BUDGET:.0f}",
        "at most 0.2",
    ]
    return table(header, [*rows, targets])


def _rows(name: str, options: dict[str, Any]) -> list[list[str]]:
    flags = typed({n: v for n, v in options.items() if n != "env"})
    tuned = [
        timed("tune", options["env"], *shlex.split(flags), f"--budget={BUDGET}", f"--seed={seed}")
        for seed in SEEDS
    ]
    bests = [result["best"] for _, result in tuned]
    winners = [{n: v for n, v in b["settings"].items() if n in Candidate._fields} for b in bests]
    with rig.started(4) as runtime:
        bench = _Bench(runtime, options)
        began = time.monotonic()
        grid = [(bench.screened(each), each) for each in GRID]
        grid_seconds = time.monotonic() - began
        rivals = winners + [each for _, each in sorted(grid, key=lambda pair: -pair[0])[:3]]
        rounds = [[bench.fresh(each) for each in rivals] for _ in range(ROUNDS)]
    fresh = [median(rates) for rates in zip(*rounds, strict=True)]
    print(name, *zip(map(figure, fresh), rivals, strict=True), sep="\n", file=sys.stderr)
    return [
        [
            name * (not index),
            f"{best['actors']} × {best['envs_per_actor']} {variant(best['overrides'])}",
            f"{fresh[index] / max(fresh[len(SEEDS) :]):.2f}",
            f"{best['samples_per_second']['median'] / fresh[index]:.2f}",
            f"{seconds:.0f}",
            f"{seconds / grid_seconds:.2f}",
        ]
        for index, (best, (seconds, _)) in enumerate(zip(bests, tuned, strict=True))
    ]


class _Bench:
    def __init__(self, runtime: Runtime, options: dict[str, Any]) -> None:
        self._runtime, self._options = runtime, options | {"device": "cpu"}
        self._site = Site(machine.describe(), None, None)
        alone = self._setup({"actors": 1, "envs_per_actor": 1}).jobs[0]
        self._survey: Survey = env_trials.take_survey(runtime, alone, 0.5)
        self._fastest = 300.0

    def screened(self, changes: dict[str, Any]) -> float:
        try:
            setup = self._setup(changes)
        except BadInput:  # past the lag bound
            return 0.0
        s = setup.settings
        stepping = s.actors[0] * (1 if s.vectorization == "sync" else s.envs_per_actor[0])
        rate = min(self._fastest, stepping / self._survey.sample_seconds)
        found = self._run(*windows.fitted(setup, self._survey, rate, WINDOW, False))
        self._fastest = max(self._fastest, found)
        return found

    def fresh(self, changes: dict[str, Any]) -> float:
        setup = self._setup(changes | {"seconds": 1.5})
        (job,) = setup.jobs
        window = env_trials.window_for(job, self._survey, setup.settings)
        return self._run(job, replace(window, longest=3))

    def _setup(self, changes: dict[str, Any]) -> Setup:
        return Setup(self._site, Settings.parse(self._options | changes), {})

    def _run(self, job: Job, window: Measure) -> float:
        return undisturbed(lambda: self._runtime.run(job, window, id), 0, print).samples_per_second
