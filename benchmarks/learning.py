"""Whether the defaults learn, and how soon beside Stable-Baselines3's."""

import json
import subprocess
import sys
import tempfile
import time
from typing import Any

from benchmarks.page import against, ratios, spread, table
from benchmarks.peers import environment

CARTPOLE = "CartPole-v1 --target-return 475 --max-steps 300000"
TASKS = (
    CARTPOLE,
    f"{CARTPOLE} --max-uses 3",
    "CartPole-v1 --algo dqn --target-return 475 --max-steps 150000",
    f"{CARTPOLE} --algo examples/a2c.py:A2C",
    "Pendulum-v1 --algo sac --target-return -200 --max-steps 30000",
    "InvertedPendulum-v5 --target-return 950 --max-steps 500000",
)


def learning() -> str:
    rows = []
    for task in TASKS:
        for seed in range(3):
            run = _train(task, seed)["training"]
            rows.append(
                (
                    "" if seed else f"`{task}`",
                    seed,
                    "yes" if run["reached_target"] else "**no**",
                    f"{run['samples']:,}",
                    f"{run['evaluation']['mean_return']:.1f}",
                    f"{run['seconds']:.1f}",
                    f"{run['policy_lag']:.1f}",
                )
            )
    header = ["`rollbench train …`", "seed", "reached", "samples", "return", "seconds", "lag"]
    return table(header, rows)


def wall_time() -> str:
    sides: dict[str, list[tuple[float, float, float, bool]]] = {
        "rollbench": [],
        "Stable-Baselines3": [],
    }
    for seed in range(5):
        began = time.perf_counter()
        run = _train(CARTPOLE, seed)["training"]
        rest = time.perf_counter() - began - run["seconds"]
        sides["rollbench"].append((rest, run["seconds"], run["samples"], run["reached_target"]))
        peer = environment.run("sb3_time_to_target.py", f"--seed={seed}", "--threads=1")
        sides["Stable-Baselines3"].append(
            (peer["startup_seconds"], peer["seconds"], peer["samples"], peer["reached"])
        )
    rows, totals = [], []
    for name, runs in sides.items():
        *figures, reached = zip(*runs, strict=True)
        totals.append([start + training for start, training, _, _ in runs])
        rows.append((name, *map(spread, figures), f"{sum(reached)} of {len(runs)}"))
    sooner = ratios(totals[1], totals[0])
    return (
        table(["side", "start-up, s", "training, s", "samples", "reached 475"], rows)
        + f"\n\nTheir time ÷ ours, start-up included: {spread(sooner)}. "
        + f"Target {against(sooner, 1)}. Our start-up figure also holds shutting down."
    )


def _train(task: str, seed: int) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "rollbench.cli", "train", *task.split()]
        options = [f"--seed={seed}", f"--out={out}", "--device=cpu", "--json"]
        result: dict[str, Any] = json.loads(subprocess.check_output(command + options))
    return result
