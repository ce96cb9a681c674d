"""The `micro` command, which times single parts of the pipeline, such as the replay buffer."""

import sys
from pathlib import Path
from typing import Any

import click

from rollbench.bench.micro.suites import NAMES
from rollbench.cli import progress
from rollbench.cli.help import GroupedCommand
from rollbench.cli.options import settings_options
from rollbench.cli.output import JSON, OUT, folder_for, prints_diverted, show
from rollbench.config.micro_settings import MicroSettings


@click.command(
    cls=GroupedCommand,
    params=[
        click.Argument(["suites"], nargs=-1, metavar="[SUITE]..."),
        *settings_options(model=MicroSettings),
        OUT,
        JSON,
    ],
    help="Time each part of the pipeline on its own.\n\n"
    f"The suites are {', '.join(NAMES)}. If you name none, all of them run.",
)
def micro(suites: tuple[str, ...], out: Path | None, as_json: bool, **options: Any) -> None:
    with progress.shown(), prints_diverted(options):
        from rollbench.bench.commands import micro as micro_command

        with folder_for(out, "micro", "-".join(suites) or "all") as folder:
            result = micro_command.micro(suites, out=folder, **options)
    show(result, as_json)
    if any(case.status == "failed" for case in result.cases):
        sys.exit(1)
