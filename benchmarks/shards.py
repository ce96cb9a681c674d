"""Compares the CPU time of the busiest of four replay shards with that of a lone replay.

Both workloads are DQN with a tiny network, so that the learner asks for batches quickly.
"""

from statistics import median

import numpy as np

from benchmarks import rig
from benchmarks.page import ratios, spread, table
from rollbench.runtime.roles import REPLAY, SHARDS
from rollbench.runtime.window import WindowTask

ROUNDS, SECONDS, COUNT = 3, 4.0, 4

_DQN = {
    "env": "Synthetic-v0",
    "algo": "dqn",
    "hidden": (4,),
    "actors": 2,
    "replay_capacity": 20_000,
    "normalize": False,
    "learner_threads": 1,
    "device": "cpu",
}
WORKLOADS = {
    "8 floats": _DQN | {"env_kwargs": {"discrete": True}},
    "2,048 floats": _DQN | {"env_kwargs": {"discrete": True, "obs_size": 2048}},
}


def load() -> str:
    rows = []
    with rig.started(2) as runtime:
        for name, options in WORKLOADS.items():
            one, several = (rig.job_for(options | {"replay_shards": n}) for n in (1, COUNT))
            lone, busiest, coordinator = [], [], []
            for _ in range(ROUNDS):
                lone += _microseconds(runtime, one)
                rest, *shards = _microseconds(runtime, several)
                busiest.append(max(shards))
                coordinator.append(rest)
            shares = ratios(busiest, lone)
            verdict = "met" if median(shares) <= 1 / 3 else "**missed**"
            others = spread(ratios(coordinator, lone))
            rows.append((name, spread(lone), spread(shares), verdict, others))
    header = ["observation", "lone replay, µs", "busiest shard ÷ that", "a third", "coordinator"]
    return table(header, rows)


def _microseconds(runtime, job) -> list[float]:
    """Return the CPU time for each sample of the replay's process, and then of each shard.

    The window's first second is left out, because shared memory is still being allocated then.
    """
    readings = []

    def watch(progress) -> None:
        if progress.learner.stage == "measuring":
            workers = runtime.pools[REPLAY] + runtime.pools[SHARDS][: job.shards]
            seconds = [rig.cpu_seconds(worker.identity.pid) for worker in workers]
            readings.append(np.array([progress.ledger.used, *seconds]))

    runtime.run(job, WindowTask(SECONDS), watch)
    samples, *seconds = readings[int(SECONDS / 0.5) - 2] - readings[2]
    return [each / samples * 1e6 for each in seconds]
