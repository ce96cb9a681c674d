"""Compares `measure` with a trainer's own count of steps, on scripts that know nothing of it.

The scripts are in benchmarks/trainers. The measured rate should be within 7% of the rate of the
script's own count over the same run.
"""

import contextlib
import os
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks.page import table
from benchmarks.peers import environment
from rollbench.bench import measure
from rollbench.results.figures import figure
from rollbench.results.measure import CommandRun

SCRIPTS = Path(__file__).resolve().parent / "trainers"
# Each entry is a script, and the peer whose virtualenv it needs. None means rollbench's own.
TRAINERS = {
    "Stable-Baselines3 PPO, `SubprocVecEnv`": ("sb3_ppo.py", None),
    "Stable-Baselines3 SAC, a long pre-fill and an `EvalCallback`": ("sb3_sac.py", None),
    "Sample Factory APPO": ("sample_factory_appo.py", "sample-factory"),
    "A2C over EnvPool": ("envpool_a2c.py", None),
}
SECONDS = 24  # The SAC script logs only once in about 4 s, and a rate needs several of its lines.
TOLERANCE = 0.07


def measure_accuracy() -> str:
    rows = []
    for name, (script, peer) in TRAINERS.items():
        python = environment.ensure(peer) if peer else Path(sys.executable)
        run, own = _both_rates([str(python), str(SCRIPTS / script)])
        ours = run.steps / run.seconds
        left_out = dict.fromkeys(env.role for env in run.envs_seen if not env.in_rate)
        verdict = "met" if abs(ours / own - 1) <= TOLERANCE else "**missed**"
        cells = figure(ours), figure(own), f"{ours / own:.3f}", verdict
        rows.append((name, run.envs, ", ".join(left_out) or "none", *cells))
    header = ["trainer", "envs counted", "envs left out", "`measure`, steps/s", "its own count"]
    return table([*header, "ratio", f"within {TOLERANCE:.0%}"], rows)


def _both_rates(command: list[str]) -> tuple[CommandRun, float]:
    """Return the result of `measure`, and the trainer's own rate over the same run."""
    with (
        tempfile.TemporaryDirectory() as working,
        contextlib.chdir(working),
        environment.quiet() as variables,
    ):
        log = Path(variables["HOME"], "own-count")
        variables |= {"OWN_COUNT": str(log), "OMP_NUM_THREADS": "1"}
        with patch.dict(os.environ, variables, clear=True):
            (point,) = measure(command, seconds=SECONDS, repeats=1).points
        if point.status != "ok":
            raise environment.PeerError(f"{command[-1]} gave no figure: {point.error}")
        times, steps = np.loadtxt(log).T
    return point.runs[0], (steps[-1] - steps[0]) / (times[-1] - times[0])
