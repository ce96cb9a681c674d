"""Compares the whole pipeline's rate with the rate of its slowest stage run alone.

The actor and the learner have one core each. On a two-core machine, the replay and Ray have no core
of their own, and take time from those two. The machine's speed also changes within a round, so
single ratios vary widely and can exceed 1.
"""

import time
from collections.abc import Callable

from threadpoolctl import threadpool_limits

from benchmarks import rig, workloads
from benchmarks.page import against, ratios, spread, table
from rollbench.config.job import Job
from rollbench.core.process.watchdog import Watchdog
from rollbench.runtime.serial import in_this_process

# Many short rounds: a shared machine's speed changes within seconds.
ROUNDS, SECONDS = 15, 0.75


def pipeline() -> str:
    rows = []
    with rig.started(1) as runtime, threadpool_limits(1, user_api="blas"):
        for name, workload, envs in (
            ("PPO", workloads.PPO, workloads.PPO_ENVS),
            ("PPO, native envs", workloads.PPO_NATIVE, workloads.PPO_ENVS),
            ("SAC", workloads.SAC, workloads.SAC_ENVS),
        ):
            job = rig.job_for(
                workload | {"actors": 1, "envs_per_actor": envs, "learner_threads": 1}
            )
            actor, learner, whole = [], [], []
            for _ in range(ROUNDS):
                alone = rates_alone(job)
                actor.append(alone[0])
                learner.append(alone[1])
                whole.append(rig.measure(runtime, job, SECONDS).samples_per_second)
            share = ratios(whole, list(map(min, actor, learner)))
            rows.append((name, *map(spread, (actor, learner, whole, share)), against(share, 0.85)))
    header = ["workload", "actor alone", "learner alone", "pipeline", "÷ slowest", "target"]
    return table(header, rows)


def rates_alone(job: Job) -> tuple[float, float]:
    """Return the samples per second of the collector alone, and of the learner alone."""
    with in_this_process(job, Watchdog(job.step_timeout)) as (run, source):
        learner, (collector,), (draw, _) = run.learner, source.collectors, source.take()

        def update() -> float:
            learner.stage(draw.batch)
            learner.launch()
            learner.finish()
            return draw.stats.trained

        return _rate(lambda: len(collector.collect().rollout)), _rate(update)


def _rate(work: Callable[[], float]) -> float:
    work()
    samples, began = 0.0, time.perf_counter()
    while (elapsed := time.perf_counter() - began) < SECONDS:
        samples += work()
    return samples / elapsed
