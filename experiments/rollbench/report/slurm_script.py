"""Builds the `sbatch` script for a plan, by putting its sizes into rollbench.sbatch."""

import math
import re
import shlex
from importlib.resources import files
from pathlib import Path

from rollbench.analysis.forecast.fleets import FleetForecast
from rollbench.results.plan import PlanOption

_START_MINUTES = 10


def text(chosen: FleetForecast, option: PlanOption, node_bytes: int, settings: Path) -> str:
    """Return a script that trains with the file `settings`, unless it is given another command.

    Options after the script's name, such as `--resume`, are passed on to that training.

    A job's nodes are all alike, so each is as large as the larger of the plan's two machines.
    """
    fleet, script = chosen.fleet, files("rollbench.deploy").joinpath("rollbench.sbatch").read_text()
    nodes, minutes = 1 + fleet.workers, math.ceil(60 * option.hours_high) + _START_MINUTES
    sizes = {
        "nodes": nodes,
        "cpus-per-task": math.ceil(max(kind.cores for kind, _ in fleet.parts)),
        "mem": f"{math.ceil(1.25 * node_bytes / 2**30)}G",
        "time": f"{minutes // 60}:{minutes % 60:02}:00",
    }
    for name, value in sizes.items():
        script = re.sub(f"(?m)^#SBATCH --{name}=.*", f"#SBATCH --{name}={value}", script)
    if fleet.learner.has_gpu:
        script = script.replace("#SBATCH --mem=", "#SBATCH --gpus-per-node=1\n#SBATCH --mem=")
    slots = math.ceil((1 + option.actors + chosen.job.shards * (chosen.job.shards > 1)) / nodes)
    script = script.replace("${ROLLBENCH_SLOTS:-}", f"${{ROLLBENCH_SLOTS:-{slots}}}")
    script = re.sub(r"(?m)^#     sbatch .*", "#     sbatch train.sbatch", script)
    script = script.replace("Runs a rollbench command as", "Runs the training of a plan as")
    training = f'[[ ${{1:--}} != -* ]] || set -- train --config {shlex.quote(str(settings))} "$@"'
    return re.sub(r"(?m)^\(\(\$#\)\) \|\| .*", lambda _: training, script)
