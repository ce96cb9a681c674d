"""The `measure` command, which counts the env steps per second of the user's own trainer."""

import sys
from pathlib import Path
from typing import Any

import click

from rollbench.cli import progress
from rollbench.cli.options import settings_options
from rollbench.cli.output import JSON, OUT, folder_for, show
from rollbench.cli.run import METRICS_PORT, exporting_to
from rollbench.config.measure_settings import MeasureSettings


@click.command(
    params=[
        click.Argument(["command"], nargs=-1, required=True, metavar="-- COMMAND..."),
        *settings_options(["command"], MeasureSettings),
        *(OUT, JSON, METRICS_PORT),
    ],
    context_settings={"allow_interspersed_args": False},
)
def measure(out: Path | None, as_json: bool, metrics_port: int | None, **options: Any) -> None:
    """Count the env steps per second of a trainer that you already have.

    COMMAND runs unchanged, --repeats times for each combination of --actors and --vary. Each run
    is stopped once it has been measured. For example:

    rollbench measure --actors 1,2,4 -- python train.py --workers {actors}
    """
    from rollbench.bench.commands.measure.measure import run_measure

    settings = MeasureSettings.parse(options)
    with (
        progress.shown(),
        folder_for(out, "measure", settings.trainer) as folder,
        exporting_to(metrics_port, folder) as observer,
    ):
        result = run_measure(settings, folder, observer)
    show(result, as_json)
    if any(point.status == "failed" for point in result.points):
        sys.exit(1)
