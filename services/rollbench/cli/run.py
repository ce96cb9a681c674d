"""The `sweep` and `train` commands."""

import re
import sys
from contextlib import redirect_stdout
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rollbench import bench
from rollbench.cli import progress
from rollbench.cli.options import IN_AND_OUT, GroupedCommand, Option, merged, settings_options

if TYPE_CHECKING:
    from rollbench.bench.result import SweepResult, TrainResult


def _parameters(*without: str) -> list[click.Parameter]:
    path = click.Path(path_type=Path)
    return [
        click.Argument(["env"], required=False, metavar="ENV"),
        *settings_options(without),
        Option(
            "--config",
            group=IN_AND_OUT,
            type=path,
            metavar="FILE",
            help="A YAML file of these options. Flags override it.",
        ),
        Option(
            "--out",
            group=IN_AND_OUT,
            type=path,
            metavar="DIR",
            help="The folder for result.json and report.html. [a new one under runs/]",
        ),
        Option(
            "--json",
            "as_json",
            group=IN_AND_OUT,
            is_flag=True,
            help="Print result.json instead of the table.",
        ),
    ]


@click.command(cls=GroupedCommand, params=_parameters())
def sweep(**options: Any) -> None:
    """Measure samples per second across actor counts.

    ENV is a Gymnasium id, module:EnvId, or path/to/file.py:name (a class or a factory).
    """
    result = _run("sweep", **options)
    if result.kind == "sweep" and (
        result.error or any(point.status == "failed" for point in result.points + result.baselines)
    ):
        sys.exit(1)


@click.command(cls=GroupedCommand, params=_parameters("measuring"))
def train(**options: Any) -> None:
    """Train one configuration, to a step budget or a target return.

    ENV is a Gymnasium id, module:EnvId, or path/to/file.py:name (a class or a factory).
    """
    _run("train", **options)


def _run(
    command: str, config: Path | None, out: Path | None, as_json: bool, **flags: Any
) -> "SweepResult | TrainResult":
    values = merged(config, flags)
    # Standard output is for results alone, whatever the env prints.
    with progress.shown() as log, redirect_stdout(sys.stderr):
        log.info("Checking %s", values["env"])
        out = out or _new_folder(command, str(values["env"]))
        result: SweepResult | TrainResult = getattr(bench, command)(out=out, **values)

    from rich.console import Console

    from rollbench.bench import store
    from rollbench.bench.report import terminal

    if as_json:
        click.echo(store.to_json(result), nl=False)
    else:
        Console().print(terminal.render(result))
    return result


def _new_folder(command: str, env: str) -> Path:
    name = re.sub(r"[^A-Za-z0-9_-]+", "_", env.rpartition(":")[2])[:40]
    stem = f"{datetime.now():%Y%m%d-%H%M%S}-{command}-{name}"
    folders = (Path("runs", stem + (f"-{n}" if n else "")) for n in count())
    return next(folder for folder in folders if not folder.exists())
