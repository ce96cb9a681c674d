"""The `ab` command."""

from typing import Any

import click

from rollbench import bench
from rollbench.cli import gate
from rollbench.cli.options import CONFIG, ENV, GroupedCommand, Option, settings_options
from rollbench.cli.output import OUT, begun
from rollbench.config.ab_settings import AbSettings

_OTHER_GROUPS = ("measuring", "training", "in and out")
_FOR_RAY = ("actors", "backend", "max_restarts", "cluster_wait")


@click.command(
    cls=GroupedCommand,
    params=[
        ENV,
        Option(
            "--base",
            group="versions",
            required=True,
            metavar="REF_OR_FOLDER",
            help="The version to compare with: a git reference, or a folder like the working one.",
        ),
        Option(
            "--new",
            group="versions",
            default=".",
            metavar="REF_OR_FOLDER",
            help="The version to judge. [the working folder]",
        ),
        *settings_options(model=AbSettings),
        *(each for each in settings_options() if each.name == "checkpoint"),
        *(e for e in settings_options(_OTHER_GROUPS) if e.name not in _FOR_RAY),
        CONFIG,
        OUT,
        *gate.OPTIONS,
    ],
)
def ab(strict: bool, as_markdown: bool, as_json: bool, **options: Any) -> None:
    """Check whether a change to your code slowed it down.

    Both versions run at once, and take turns, so a busy machine slows both alike. Exits with 1 if
    NEW is significantly slower by more than the threshold, or fails. ENV is as for sweep.
    """
    gate.check_one_format(as_markdown, as_json)
    with begun("ab", False, **options) as (values, out):
        result = bench.ab(out=out, **values)
    gate.finish(result, strict, as_markdown, as_json)
