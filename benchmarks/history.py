"""Times `rollbench report FOLDER` as a whole command, on 1,000 copies of a real sweep.

The sweep has three points and five repeats.
"""

import json
import random
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from benchmarks.page import spread, table
from rollbench.bench import render, sweep

RUNS = 1000


def history() -> str:
    real = sweep("CartPole-v1", backend="serial", seconds=0.1, device="cpu")
    with tempfile.TemporaryDirectory() as folder:
        write_runs(json.loads(render(real, "json")), Path(folder))
        rows = [
            (form, spread(_seconds(folder, form)), "under 5") for form in ("table", "csv", "html")
        ]
    return table(["format", "seconds", "target"], rows)


def write_runs(result: dict, folder: Path) -> None:
    """Write copies of one result, dated an hour apart, with noise and one step change in rate."""
    rng, began = random.Random(0), datetime(2026, 1, 1, tzinfo=UTC)
    for number in range(RUNS):
        result["started_at"] = (began + timedelta(hours=number)).isoformat()
        result["machine"]["commit"] = rng.randbytes(6).hex()
        for point in result["points"]:
            rate = (1e4 if number < 0.6 * RUNS else 8e3) * rng.lognormvariate(0, 0.03)
            point["samples_per_second"] |= {"median": rate, "low": rate / 1.05, "high": rate * 1.05}
        (run := folder / str(number)).mkdir()
        (run / "result.json").write_text(json.dumps(result, indent=2))
        (run / "report.html").touch()


def _seconds(folder: str, form: str) -> list[float]:
    command, times = [Path(sys.executable).with_name("rollbench"), "report", folder], []
    for _ in range(5):
        began = time.monotonic()
        subprocess.run([*command, "--format", form], check=True, stdout=subprocess.DEVNULL)
        times.append(time.monotonic() - began)
    return times
