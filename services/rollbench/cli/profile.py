"""The `profile` command."""

import sys
from typing import Any

import click

from rollbench.cli.options import CONFIG, ENV, GroupedCommand, GroupedOption, settings_options
from rollbench.cli.output import JSON, OUT, begun, show


@click.command(
    cls=GroupedCommand,
    params=[
        ENV,
        GroupedOption("--actors", group="scale", metavar="N", help="The number of actors. [1]"),
        *(
            each
            for each in settings_options(["measuring", "training"])
            if each.name not in ("actors", "cluster_wait")  # it never attaches to a cluster
        ),
        GroupedOption("--seconds", group="measuring", metavar="N", help="The least window. [2.0]"),
        GroupedOption(
            "--repeats",
            group="measuring",
            metavar="N",
            help="Pairs of windows, unprofiled and profiled, for each stage. [3]",
        ),
        CONFIG,
        OUT,
        JSON,
    ],
)
def profile(as_json: bool, **options: Any) -> None:
    """Show where the time goes, by stage and by function.

    The env is profiled alone, and then in real training, inside the actors' and the learner's
    processes. ENV is a Gymnasium id, module:EnvId, module:Name or file.py:Name.
    """
    with begun("profile", False, **options) as (values, out):
        from rollbench.bench.commands.profile import profile as profile_command

        result = profile_command.profile(out=out, **values)
    show(result, as_json)
    if any(case.status == "failed" for case in result.cases):
        sys.exit(1)
