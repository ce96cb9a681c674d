"""Measures a trainer, and reads the counts that its envs and the trainer itself kept."""

import os
from pathlib import Path
from unittest.mock import patch

import numpy as np

from rollbench.bench import measure

HERE = Path(__file__).parent


def checked(command, folder, **settings):
    """Return the measured run, the envs' own step count, and the trainer's rate in the window."""
    with patch.dict(os.environ, {"TALLIES": str(folder), "PYTHONPATH": str(HERE)}):
        (point,) = measure(list(map(str, command)), repeats=1, **settings).points
    assert point.status == "ok", point.error
    (run,), tallies = point.runs, np.array([np.fromfile(f) for f in folder.glob("*.count")])
    times, steps = np.loadtxt(folder / "log").T
    began = tallies[tallies[:, 0] > 0, 1].min() + run.began
    first, last = (abs(times - each).argmin() for each in (began, began + run.seconds))
    return (
        run,
        int(tallies[:, 0].sum()),
        (steps[last] - steps[first]) / (times[last] - times[first]),
    )
