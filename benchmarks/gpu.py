"""Sweeps the matched workloads, with more envs, with the learner on a GPU and on a CPU."""

from benchmarks import workloads
from benchmarks.page import table
from rollbench.analysis.recommendation import rate
from rollbench.bench import sweep
from rollbench.results.figures import figure, fixed, interval

SWEEPS = {
    "PPO": workloads.PPO | {"actors": (1, 4, 12), "envs_per_actor": 16},
    "PPO, native envs": workloads.PPO_NATIVE | {"actors": (1, 4), "envs_per_actor": 64},
    "SAC": workloads.SAC | {"actors": (1, 4), "envs_per_actor": 8},
}


def gpu() -> str:
    rows = []
    for name, options in SWEEPS.items():
        on = [
            sweep(**options | {"device": device}, repeats=3, seconds=1.5, baseline=False).points
            for device in ("cpu", "cuda")
        ]
        for points in zip(*on, strict=True):
            rates = [
                f"{figure(rate(p).median)} ({interval(rate(p))}), {p.bottleneck}" for p in points
            ]
            size = f"{points[1].actors} × {points[1].envs_per_actor}"
            memory = points[1].repeats[-1].device.gpu_memory_bytes / 2**20
            rows.append(
                (name, size, *rates, fixed(points[1].gpu_utilization, ".0%"), f"{memory:.0f}")
            )
    header = ["workload", "actors × envs", "CPU learner", "GPU learner", "GPU busy", "GPU MiB"]
    return table(header, rows)
