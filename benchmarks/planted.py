"""Plants each kind of bottleneck in a workload, and checks that the verdict names it.

Each workload is also measured with the planted stage made faster, which should raise the rate, and
with another stage made faster, which should not. The replay's bottleneck is a delay in each draw.
The straggler's is 16 threads whose steps wait 2 ms, and 40 ms more in one step of 50. The `cpu`
bottleneck is relieved by waiting instead of computing, as if each actor had a core.
"""

import time
from dataclasses import dataclass, replace
from functools import partial
from statistics import median
from typing import Any

from benchmarks import envs, rig
from benchmarks.page import ratios, show_details, spread, table
from benchmarks.workloads import Options
from rollbench.analysis.verdict import judge
from rollbench.config.job import Job
from rollbench.config.settings import Settings
from rollbench.replay.segment_table import SegmentTable
from rollbench.runtime.resources import usable_cores

ROUNDS, SECONDS = 3, 1.5
_CROWD = 2 * int(usable_cores())
_COMMON: Options = {
    "env": "Synthetic-v0",
    "actors": 1,
    "batch_size": 256,
    "learner_threads": 1,
    "device": "cpu",
}
_SYNTHETIC = ("wait_ms", "compute_ms", "obs_size", "discrete")


@dataclass(frozen=True)
class Plant:
    """A workload with a planted bottleneck, and two changes to try on it.

    The keys are options of a sweep, arguments of Synthetic-v0, or `replay_ms`, which delays every
    draw from the replay.
    """

    options: Options
    relief: Options
    other: Options  # This change speeds up a stage that is not the bottleneck.

    def settings(self, change: Options | None = None) -> Options:
        options = _COMMON | self.options | (change or {})
        options.pop("replay_ms", None)
        kwargs = {name: options.pop(name) for name in _SYNTHETIC if name in options}
        return {"env_kwargs": kwargs} | options

    def job(self, change: Options | None = None) -> Job:
        job = rig.job_for(self.settings(change))
        delay = (self.options | (change or {})).get("replay_ms")
        slow = replace(job.algorithm, table=partial(_SlowTable, delay))
        return replace(job, algorithm=slow) if delay else job


PLANTS = {
    "env": Plant({"wait_ms": 1}, {"wait_ms": 0.4}, {"epochs": 1}),
    "straggler": Plant(
        {
            "env": f"{envs.__file__}:Waiting",
            "env_kwargs": {"step": 2, "pause": 40, "pause_every": 50, "random_pauses": True},
            "envs_per_actor": 16,
            "vectorization": "threads",
        },
        {"step_ready": 0.25},
        {"epochs": 1},
    ),
    "inference": Plant(
        {"envs_per_actor": 1, "hidden": (16,) * 12, "batch_size": 2048, "discrete": True},
        {"envs_per_actor": 8},
        {"epochs": 1},
    ),
    "transport": Plant(
        {"envs_per_actor": 1, "rollout_length": 2, "max_policy_lag": 0},
        {"rollout_length": 32},
        {"epochs": 1},
    ),
    "replay": Plant({"replay_ms": 60}, {"replay_ms": 25}, {"epochs": 1}),
    "learner": Plant({"hidden": (256, 256), "epochs": 16}, {"epochs": 8}, {"actors": 2}),
    "policy_lag": Plant(
        {"wait_ms": 0.2, "hidden": (256, 256), "epochs": 16, "max_policy_lag": 0},
        {"max_policy_lag": 4},
        {"obs_size": 4},
    ),
    # Waiting in place of computing is what a core for every actor would be like.
    "cpu": Plant(
        {"compute_ms": 1, "actors": _CROWD, "envs_per_actor": 2, "batch_size": 64 * _CROWD},
        {"compute_ms": 0, "wait_ms": 1},
        {"actors": 2 * _CROWD},
    ),
}


def bottlenecks() -> str:
    rows, reliefs, others, named = [], [], [], 0
    with rig.started(2 * _CROWD) as runtime:
        for name, plant in PLANTS.items():
            jobs = [plant.job(change) for change in (None, plant.relief, plant.other)]
            rounds = [[rig.measure(runtime, job, SECONDS) for job in jobs] for _ in range(ROUNDS)]
            base, relieved, other = (
                [run.samples_per_second for run in runs] for runs in zip(*rounds, strict=True)
            )
            point = rig.point_of(jobs[0], [runs[0] for runs in rounds])
            verdict, _ = judge(point, Settings.parse(plant.settings()))
            named += verdict == name
            reliefs.append(median(ratios(relieved, base)))
            others.append(median(ratios(other, base)))
            rows.append(
                (
                    name,
                    verdict if verdict == name else f"**{verdict}**",
                    f"{median(base):,.0f}",
                    f"{_named(plant.relief)}: {spread(ratios(relieved, base))}",
                    f"{_named(plant.other)}: {spread(ratios(other, base))}",
                )
            )
    header = ["planted", "verdict", "samples/s", "relieving it, ×", "another stage, ×"]
    show_details(table(header, rows))
    return (
        f"The verdict names {named} of {len(PLANTS)}. Relieving the planted stage multiplies the "
        f"rate by {spread(reliefs)}, and relieving another by {spread(others)}."
    )


def _named(change: Options) -> str:
    return ", ".join(f"`{name}={value}`" for name, value in change.items())


class _SlowTable(SegmentTable):
    """A replay table that delays each draw, since no option makes the real table slow."""

    def __init__(self, delay_ms: float, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._delay = delay_ms / 1000

    def draw(self) -> Any:
        if drawn := super().draw():
            time.sleep(self._delay)
        return drawn
