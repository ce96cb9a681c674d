"""The `sweep` and `train` commands."""

import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rollbench import bench
from rollbench.cli import progress
from rollbench.cli.options import IN_AND_OUT, GroupedCommand, Option, merged, settings_options
from rollbench.core.errors import BadInput
from rollbench.core.settings import Settings

if TYPE_CHECKING:
    from rollbench.bench.store import Stored


def _parameters(*without: str) -> list[click.Parameter]:
    path = click.Path(path_type=Path)
    return [
        click.Argument(["env"], required=False, metavar="ENV"),
        *settings_options(without),
        Option(
            "--address",
            group="scale",
            metavar="auto|HOST:PORT",
            help="Run on this Ray cluster, from one of its nodes, instead of starting a Ray.",
        ),
        Option(
            "--resume",
            group=IN_AND_OUT,
            is_flag=True,
            help="Go on with the run in --out, with its settings.",
        ),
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


_METRICS_PORT = Option(
    "--metrics-port",
    group=IN_AND_OUT,
    type=click.IntRange(1, 65535),
    metavar="PORT",
    help="Serve Prometheus metrics on loopback while the sweep runs.",
)


@click.command(cls=GroupedCommand, params=[*_parameters(), _METRICS_PORT])
def sweep(metrics_port: int | None, as_json: bool, **options: Any) -> None:
    """Measure samples per second across actor counts.

    ENV is a Gymnasium id, module:EnvId, or path/to/file.py:name (a class or a factory).
    """
    address, resume = options.pop("address"), options.pop("resume")
    with _begun("sweep", resume, **options) as (values, out), ExitStack() as stack:
        from rollbench.bench.sweeping import run_sweep

        settings, observer = Settings.parse(values), None
        if metrics_port:
            from rollbench.server.exporter import exporting

            observer = stack.enter_context(exporting(metrics_port, out.name))
        result = run_sweep(settings, out, resume=resume, address=address, observer=observer)
    _show(result, as_json)
    if result.error or any(point.status == "failed" for point in result.points + result.baselines):
        sys.exit(1)


@click.command(cls=GroupedCommand, params=_parameters("measuring"))
def train(as_json: bool, **options: Any) -> None:
    """Train one configuration, to a step budget or a target return.

    ENV is a Gymnasium id, module:EnvId, or path/to/file.py:name (a class or a factory).
    """
    address, resume = options.pop("address"), options.pop("resume")
    with _begun("train", resume, **options) as (values, out):
        result = bench.train(out=out, resume=resume, address=address, **values)
    _show(result, as_json)


@contextmanager
def _begun(
    command: str, resume: bool, config: Path | None, out: Path | None, **flags: Any
) -> Iterator[tuple[dict[str, Any], Path]]:
    """Yields the settings and the output folder, with progress on display."""
    from rollbench.bench import store

    if resume and out is None:
        raise BadInput("--resume needs --out, the folder of the run to go on with")
    stored = store.load(out).config if resume and out and (out / store.FILE_NAME).exists() else {}
    values = merged(config, flags, stored)
    # Standard output is for results alone, whatever the env prints.
    with progress.shown() as log, redirect_stdout(sys.stderr):
        log.info("Checking %s", values["env"])
        yield values, out or _new_folder(command, str(values["env"]))


def _show(result: "Stored", as_json: bool) -> None:
    from rich.console import Console

    from rollbench.bench import store
    from rollbench.bench.report import terminal

    if as_json:
        click.echo(store.to_json(result), nl=False)
    else:
        Console().print(terminal.render(result))


def _new_folder(command: str, env: str) -> Path:
    name = re.sub(r"[^A-Za-z0-9_-]+", "_", env.rpartition(":")[2])[:40]
    stem = f"{datetime.now():%Y%m%d-%H%M%S}-{command}-{name}"
    folders = (Path("runs", stem + (f"-{n}" if n else "")) for n in count())
    return next(folder for folder in folders if not folder.exists())
