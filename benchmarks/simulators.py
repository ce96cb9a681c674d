"""Sweeps on MuJoCo, Atari and EnvPool, which need those extras."""

from benchmarks.page import table
from rollbench.analysis.recommendation import rate
from rollbench.bench import sweep
from rollbench.results.figures import figure, interval

SWEEPS = {
    "HalfCheetah-v5": {},
    "ALE/Pong-v5": {"batch_size": 256, "epochs": 1},
    "envpool:CartPole-v1": {},
}


def simulators() -> str:
    rows = []
    for env, options in SWEEPS.items():
        result = sweep(env, actors=(1, 2), repeats=3, device="cpu", **options)
        flags = "".join(f" --{name.replace('_', '-')} {value}" for name, value in options.items())
        for point in [*result.baselines, *result.points]:
            estimate, frames = rate(point), result.frames_per_sample
            rows.append(
                (
                    "" if point.verdict else f"`{env}{flags}`",
                    point.actors if point.verdict else "one process",
                    f"{figure(estimate.median)} ({interval(estimate)})",
                    figure(estimate.median * frames) if frames > 1 else "",
                    point.bottleneck or "",
                )
            )
    return table(["sweep", "actors", "samples/s (95% interval)", "frames/s", "bottleneck"], rows)
