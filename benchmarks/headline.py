"""Checks a sweep's samples per second against the true long-run rate of each workload.

Each workload of real_workloads.py is swept with one actor of 1, 8 and 64 envs, a batch of 256 and 3
repeats of the default `--seconds`. The true rate is found in one of two ways.

By arithmetic: the env's mean time for a sample follows from its parameters, and the time that the
actor spent outside the env is added. A server's round trip and the passing of a lock are not
included, so sweeps of those workloads appear slightly too slow. Five such sweeps run at a time.

By `train`: at least 40 s of training, without evaluation, alternates with the windows. Every env
completes at least one and a half episodes.

In the detailed table, a cell is the measured rate and its error. † marks a rate that was corrected
by the survey, because the window did not cover a typical mix of steps and resets.
"""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from statistics import median

from benchmarks import rig, staging
from benchmarks.page import show_details, table
from benchmarks.real_workloads import WORKLOADS, Workload
from rollbench.analysis.recommendation import median as median_rate
from rollbench.bench.harness import env_trials
from rollbench.config.settings import Settings
from rollbench.results.figures import figure
from rollbench.results.sweep import Point
from rollbench.runtime.budget import TrainingTask
from rollbench.runtime.evaluation import EvaluationRules

# These workloads duplicate others, except in the forecast benchmark.
_TWINS = ("brief wait", "brief lock", "computes, from half a core")
_WORKLOADS = {name: each for name, each in WORKLOADS.items() if name not in _TWINS}
ENVS, TARGET = (1, 8, 64), 0.07
_AT_ONCE = 5  # How many sweeps run at the same time, if their envs mostly wait.
_DEFAULTS = Settings.parse({"env": "any"})
_TRAINING_SECONDS, _ALL_TRAINING_SECONDS = 10, 40

# A cell is the measured rate, the true rate, and whether the measured rate was corrected.
Cell = tuple[float, float, bool]


def headline() -> str:
    alone = [name for name, each in _WORKLOADS.items() if "-v" in each.env or not each.true_rate(1)]
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        together = [name for name in _WORKLOADS if name not in alone]
        found = dict(zip(together, pool.map(cells, together), strict=True))
    found |= {name: cells(name) for name in alone}

    def shown(rate: float, truth: float, corrected: bool) -> str:
        error = f"{rate / truth - 1:+.1%}"
        error = error if abs(rate / truth - 1) <= TARGET else f"**{error}**"
        return f"{figure(rate)}, {error}{' †' * corrected}"

    rows = [
        (name, "arithmetic" if each.true_rate(1) else "`train`", *(shown(*c) for c in found[name]))
        for name, each in _WORKLOADS.items()
    ]
    errors = [abs(rate / truth - 1) for row in found.values() for rate, truth, _ in row]
    show_details(table(["workload", "truth by", *(f"{n} env{'s' * (n > 1)}" for n in ENVS)], rows))
    return (
        f"{sum(error <= TARGET for error in errors)} of {len(errors)} are within "
        f"{TARGET:.0%}. The median error is {median(errors):.1%}, the worst {max(errors):.1%}."
    )


def cells(name: str) -> list[Cell]:
    workload = WORKLOADS[name]
    if workload.true_rate(1):
        result = staging.sweep(f"headline {name}", workload, actors=1, envs_per_actor=ENVS)
        return [
            (median_rate(p), _by_arithmetic(workload, p), p.correction is not None)
            for p in result.points
        ]
    file = staging.RUNS / f"headline {name}.json"
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(_against_training(workload)))
    return json.loads(file.read_text())


def _by_arithmetic(workload: Workload, point: Point) -> float:
    """Return the true rate, from the env's mean sample time plus the actor's time outside it."""
    actors = [each.actors for each in point.repeats]
    outside = median(a.seconds * (1 - a.share("env_step", "reset")) / a.samples for a in actors)
    return 1 / (1 / workload.true_rate(point.envs_per_actor) + outside)


def _against_training(workload: Workload) -> list[Cell]:
    """Measure windows before and after each of a few training runs, and return both rates."""
    found = []
    with rig.started(1) as runtime:
        for envs in ENVS:
            job = rig.job_for(workload.settings(Path()) | {"actors": 1, "envs_per_actor": envs})
            survey = env_trials.take_survey(runtime, job, _DEFAULTS.seconds)
            window = env_trials.window_for(job, survey, _DEFAULTS)
            repeats, samples, seconds = [runtime.run(job, window, lambda _: None)], 0, 0.0
            # Every env must complete at least one and a half episodes.
            least = 1.5 * envs * survey.resets.mean_gap
            budget = int(max(least, _TRAINING_SECONDS * repeats[0].samples_per_second))
            while seconds < _ALL_TRAINING_SECONDS or len(repeats) < 3:
                job = replace(job, repeat=len(repeats))
                if seconds < _ALL_TRAINING_SECONDS:
                    run = runtime.run(
                        job, TrainingTask(budget, None, budget, EvaluationRules(1)), lambda _: None
                    )
                    samples += run.samples
                    seconds += run.seconds - run.evaluation_seconds
                repeats.append(runtime.run(job, window, lambda _: None))
            point = rig.point_of(job, repeats)
            found.append((median_rate(point), samples / seconds, point.correction is not None))
    return found
