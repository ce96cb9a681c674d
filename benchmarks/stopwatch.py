"""Checks `rollbench measure` on real trainers, and measures how much it slows one down.

The trainers are those in tests/bench/commands/measure/trainers. They run in the peers' virtualenv,
which has no rollbench. Their CartPole keeps its own count of steps, which can include a step that
was interrupted when `measure` stopped the trainer. The measured rate should be within 5% of the
trainer's own counter over the same cycles.
"""

import json
import os
import subprocess
import tempfile
from pathlib import Path
from unittest.mock import patch

from benchmarks.page import ratios, spread, table
from benchmarks.peers import environment
from rollbench.bench import measure as measure_command
from rollbench.results.figures import figure
from tests.bench.commands.measure.trainers.checks import HERE, checked

TRAINERS = {
    "Stable-Baselines3, `DummyVecEnv`": ("with_sb3.py", 4, "dummy"),
    "Stable-Baselines3, `SubprocVecEnv`": ("with_sb3.py", 2, "subproc"),
    "RLlib, 2 env runners": ("with_rllib.py", 2),
    "one file, `AsyncVectorEnv`": ("single_file.py", 2),
}
ROUNDS = 8


def measure() -> str:
    python, rows = environment.ensure(), []
    for name, (script, *words) in TRAINERS.items():
        with (
            tempfile.TemporaryDirectory() as folder,
            environment.quiet() as variables,
            patch.dict(os.environ, variables, clear=True),
        ):
            run, steps, rate = checked([python, HERE / script, *words], Path(folder))
        ours = run.steps / run.seconds
        rows.append(
            (name, f"{run.total_steps:,}", f"{steps:,}", figure(ours), f"{ours / rate:.3f}")
        )
    rates: dict[bool, list[float]] = {True: [], False: []}
    for index in range(ROUNDS):
        for watched in (True, False)[:: -1 if index % 2 else 1]:
            rates[watched].append(_own_rate(python, watched))
    return (
        table(["trainer", "steps counted", "the envs' own", "steps/s", "÷ its own counter's"], rows)
        + "\n\nStable-Baselines3's own rate on the matched PPO workload, under `measure` ÷ alone: "
        + f"{spread(ratios(rates[True], rates[False]))}. The target is 0.95."
    )


def _own_rate(python: Path, watched: bool) -> float:
    script = Path(environment.__file__).with_name("sb3_ppo.py")
    with tempfile.NamedTemporaryFile("r") as output:
        words = ["sh", "-c", '"$@" >"$0"', output.name, str(python), str(script), "--seconds=3"]
        if watched:  # The window is so long that the script ends before the window does.
            measure_command(words, seconds=60, repeats=1)
        else:
            subprocess.run(words, check=True)
        return float(json.loads(output.readlines()[-1])["samples_per_second"])
