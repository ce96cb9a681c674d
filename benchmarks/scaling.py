"""Measures how the rate scales with actors whose envs only wait, and how soon they start.

Each actor steps one `Synthetic-v0` that waits 5 ms a step. The batch is 256. For comparison, as
many bare processes step the same env with a fixed action, and send nothing.
"""

import multiprocessing
import os
import time
from statistics import median

import numpy as np
import psutil

from benchmarks import rig
from benchmarks.page import against, ratios, spread, table
from benchmarks.workloads import WAIT_MS, WAITING
from rollbench.actors.envs.synthetic import Synthetic
from rollbench.bench import sweep
from rollbench.runtime.roles import ACTORS
from rollbench.runtime.window import WindowTask

ROUNDS, SECONDS = 3, 3.0
TARGETS = {32: 0.9, 64: 0.8}
CPU_TARGET = 120  # microseconds a step, with 32 actors


def waiting() -> str:
    rates = {actors: [] for actors in (1, *TARGETS)}
    ours, bare = ({actors: [] for actors in TARGETS} for _ in range(2))
    with rig.started(max(TARGETS)) as runtime:
        jobs = {actors: rig.job_for(WAITING | {"actors": actors}) for actors in rates}
        for _ in range(ROUNDS):
            rates[1].append(rig.measure(runtime, jobs[1], SECONDS).samples_per_second)
            for actors in TARGETS:
                rate, microseconds = _rate_and_cpu(runtime, jobs[actors])
                rates[actors].append(rate)
                ours[actors].append(microseconds)
                bare[actors].append(_bare_microseconds(actors))
    rows = []
    for actors, target in TARGETS.items():
        linear = [ratio / actors for ratio in ratios(rates[actors], rates[1])]
        costs = spread(ours[actors]), spread(bare[actors])
        rows.append((actors, spread(linear), against(linear, target), *costs))
    header = ["actors", "÷ linear", "target", "µs of CPU a step", "the env alone"]
    verdict = "met" if median(ours[32]) <= CPU_TARGET else "**missed**"
    return f"{table(header, rows)}\n\nThe target for 32 actors is {CPU_TARGET} µs: {verdict}."


def start_up() -> str:
    """Time a sweep of 1, 16 and 32 waiting actors, with one window of 4 s for each."""
    began = time.perf_counter()
    result = sweep(**WAITING | {"baseline": True}, actors=(1, 16, 32), repeats=1, seconds=4)
    windows = sum(point.repeats[0].seconds for point in result.points)
    outside = time.perf_counter() - began - windows
    return (
        f"It spends {outside:.0f} s outside those windows: {result.startup_seconds:.0f} s to start "
        f"the processes, {result.survey.seconds:.0f} s on the survey, and the rest on warm-ups and "
        "the baseline."
    )


def _rate_and_cpu(runtime, job) -> tuple[float, float]:
    """Return a window's rate, and the CPU time of the driver, Ray and the roles for each step.

    The workers that this job leaves idle are not counted.
    """
    idle = {w.identity.pid for w in runtime.pools[ACTORS][job.actors :]}
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    pids, readings = [each.pid for each in processes if each.pid not in idle], []

    def watch(progress) -> None:
        if progress.learner.stage == "measuring":
            readings.append((time.perf_counter(), sum(map(rig.cpu_seconds, pids))))

    rate = runtime.run(job, WindowTask(SECONDS), watch).samples_per_second
    # The last readings may be from after the window has closed.
    (began, before), (ended, after) = readings[0], readings[int(SECONDS / 0.5) - 2]
    return rate, (after - before) / (ended - began) / rate * 1e6


def _bare_microseconds(processes: int) -> float:
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__])
    with context.Pool(processes) as pool:
        start = time.time() + 1
        return median(pool.map(_step_alone, [start] * processes, chunksize=1))


def _step_alone(start: float, steps: int = 200) -> float:
    env, action = Synthetic(wait_ms=WAIT_MS), np.zeros(4, np.float32)
    env.reset(seed=os.getpid())
    time.sleep(max(0.0, start - time.time()))
    began = time.process_time()
    for _ in range(steps):
        env.step(action)
    return (time.process_time() - began) / steps * 1e6
