"""Checks the forecasts of `plan` against real training, and times `plan` and `--trace`.

Each env is swept at 1 and 2 actors (and 4 if it waits), and 100 million samples are planned. Every
round has its own sweep and plan. Test hosts with CPU quotas stand in for the MACHINES, which needs
root. Their `memory_gib` limits the planned actors, and is not enforced.

Each fleet then trains for about 20 s, with the plan's settings and the CPUs of its `ray up` file.
The last three quarters of that run are timed. The planned hours should be within 20%, and the fleet
called cheapest should cost within 10% of the true cheapest.

The cost of tracing is the rate with `--trace` divided by the rate without it, in alternating pairs
of windows with one actor of 8 envs. PPO uses the native CartPole, whose short steps make tracing
cost the most.
"""

import json
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path
from statistics import median
from typing import NamedTuple

import yaml

from benchmarks import rig, staging, workloads
from benchmarks.page import ratios, show_details, spread, table
from benchmarks.workloads import Options
from rollbench import bench
from rollbench.analysis.forecast.fleets import FleetForecast
from rollbench.analysis.forecast.forecasting import ForecastModel
from rollbench.analysis.forecast.inputs import forecast_inputs
from rollbench.analysis.forecast.planning import Planner
from rollbench.analysis.statistics import estimate
from rollbench.config.machines import Machines
from rollbench.config.plan_settings import PlanGoal
from rollbench.report import cluster_file
from rollbench.report.views.plan_answer import fleet_name
from rollbench.results.figures import figure
from rollbench.results.plan import PlanOption

SAMPLES, ROUNDS, SECONDS = 10**8, 3, 20
TRACE_ROUNDS, TRACE_SECONDS = 40, 0.4
_HERE = Path(__file__).resolve().parent
_SMALL = {"name": "small", "cores": 0.5, "memory_gib": 2.25, "price_per_hour": 0.3}
MACHINES = {
    "learner": [
        _SMALL,
        {"name": "medium", "cores": 1, "memory_gib": 2.5, "price_per_hour": 0.5},
        {"name": "large", "cores": 1.5, "memory_gib": 3, "price_per_hour": 0.9},
    ],
    # With one worker at most, every fleet fits on two cores.
    "workers": [_SMALL | {"max_count": 1}],
}
ENVS: dict[str, Options] = {
    "computing": {"env": f"{_HERE}/particles.py:Particles", "batch_size": 512},
    "waiting": {
        "env": f"{_HERE}/envs.py:Waiting",
        "env_kwargs": {"step": 5, "reset": 20},
        "envs_per_actor": 1,
        "batch_size": 256,
        "actors": (1, 2, 4),
    },
    "images": {"env": f"{_HERE}/peers/pixels.py:Pixels", "batch_size": 128, "epochs": 1},
}


class Run(NamedTuple):
    """The plan for one fleet of machines, with the hours and cost that training then measured."""

    option: PlanOption
    cheapest: bool  # Whether the plan called this fleet the cheapest.
    hours: float
    cost: float


def plan() -> str:
    header = ["env", "machines", "actors", "planned hours", "measured", "error"]
    header += ["within the interval", "called cheapest", "cost ÷ the least"]
    folder = staging.RUNS.absolute() / "plans"
    folder.mkdir(parents=True)
    (file := folder / "machines.yaml").write_text(json.dumps(MACHINES))
    runs: dict[str, dict[str, list[Run]]] = {name: defaultdict(list) for name in ENVS}
    for index, name in product(range(ROUNDS), ENVS):
        for run in _round(name, file, folder / f"{name}-{index}"):
            runs[name][fleet := fleet_name(run.option)].append(run)
            planned = run.option.actors, run.option.limit, figure(run.option.hours)
            print(name, fleet, *planned, figure(run.hours), file=sys.stderr, flush=True)
    example = _HERE.parent / "examples" / "machines.yaml"
    seconds = [_command_seconds(folder / "waiting-0", example) for _ in range(5)]
    rows = [row for name in ENVS for row in _rows(name, runs[name])]
    show_details(table(header, rows))
    errors = [
        [run.option.hours / run.hours - 1 for run in fleet]
        for fleets in runs.values()
        for fleet in fleets.values()
    ]
    single = [error for fleet in errors for error in fleet]
    return (
        f"The planned hours are within 20% for {sum(abs(median(e)) <= 0.2 for e in errors)} of "
        f"{len(errors)} fleets, and in {sum(abs(e) <= 0.2 for e in single)} of {len(single)} "
        f"single runs, whose errors range from {min(single):+.0%} to {max(single):+.0%}. "
        f"`rollbench plan` itself takes {spread(seconds)} s, against a target of 2."
    )


def _round(name: str, file: Path, out: Path) -> Iterator[Run]:
    options = {"actors": (1, 2), "repeats": 3, "baseline": False, "device": "cpu"} | ENVS[name]
    result = bench.sweep(**options, out=out)
    chosen = bench.plan(result, samples=SAMPLES, machines=file)
    planner = Planner(
        ForecastModel(forecast_inputs(result)), Machines.read([file]), PlanGoal(samples=SAMPLES)
    )
    for each in planner.weighed:
        option, hours = planner.option(each), _measured_hours(planner, each, chosen.settings)
        cheapest = option.machines == chosen.options[0].machines
        yield Run(option, cheapest, hours, each.fleet.price * hours)


def _rows(name: str, fleets: dict[str, list[Run]]) -> Iterator[list[str]]:
    costs = {fleet: median(run.cost for run in runs) for fleet, runs in fleets.items()}
    for index, (fleet, runs) in enumerate(fleets.items()):
        planned, measured = [run.option.hours for run in runs], [run.hours for run in runs]
        errors = [ratio - 1 for ratio in ratios(planned, measured)]
        error, bold = median(errors), "**" * (abs(median(errors)) > 0.2)
        called = sum(run.cheapest for run in runs)
        yield [
            name * (not index),
            fleet,
            ", ".join(str(run.option.actors) for run in runs),
            figure(median(planned)),
            figure(median(measured)),
            f"{bold}{error:+.0%}{bold} ({min(errors):+.0%} to {max(errors):+.0%})",
            f"{sum(r.option.hours_low <= r.hours <= r.option.hours_high for r in runs)}",
            f"{called} of {ROUNDS}" * bool(called),
            f"{costs[fleet] / min(costs.values()):.2f}",
        ]


def _measured_hours(planner: Planner, each: FleetForecast, settings: Options) -> float:
    """Train on test hosts with the CPUs of the plan's `ray up` file, and return the hours."""
    nodes = yaml.safe_load(cluster_file.text(each))["available_node_types"].values()
    hosts = [
        (kind.cores, node["resources"]["CPU"])
        for (kind, count), node in zip(each.fleet.parts, nodes, strict=True)
        for _ in range(count)
    ]
    steps = round(SECONDS * each.rate)
    changes = {"actors": each.actors, "learner_threads": planner.option(each).learner_threads}
    changes |= {"max_steps": steps, "eval_every": 10 * steps, "eval_episodes": 1}
    readings = staging.train_on_hosts(settings | changes, hosts).diagnostics
    # Skip the first quarter of the run, because a plan also leaves out the start-up.
    first, last = readings[len(readings) // 4], readings[-1]
    return SAMPLES * (last.seconds - first.seconds) / (last.samples - first.samples) / 3600


def _command_seconds(result: Path, machines: Path) -> float:
    command = [Path(sys.executable).with_name("rollbench"), "plan", result, "--samples=500M"]
    began = time.monotonic()
    subprocess.run([*command, f"--machines={machines}"], check=True, capture_output=True)
    return time.monotonic() - began


def trace() -> str:
    rows = []
    with rig.started(1) as runtime:
        for name, workload in (("PPO", workloads.PPO_NATIVE), ("SAC", workloads.SAC)):
            job = rig.job_for(workload | {"actors": 1, "learner_threads": 1})
            rates: dict[bool, list[float]] = {True: [], False: []}
            for index in range(TRACE_ROUNDS):
                for traced in (True, False)[:: -1 if index % 2 else 1]:
                    repeat = rig.measure(runtime, replace(job, trace=traced), TRACE_SECONDS)
                    rates[traced].append(repeat.samples_per_second)
            ratio = estimate(ratios(rates[True], rates[False]))
            rows.append((name, f"{ratio.median:.3f}", f"{ratio.low:.3f} to {ratio.high:.3f}"))
    return table(["workload", "traced ÷ untraced", "95% interval"], rows)
