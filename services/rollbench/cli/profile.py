"""The `profile` command, which finds the functions that slow an env or a training run down."""

import sys
from typing import Any

import click

from rollbench.cli.help import AlgorithmCommand, GroupedOption
from rollbench.cli.options import CONFIG, ENV, settings_options
from rollbench.cli.output import JSON, OUT, prepared_run, show


@click.command(
    cls=AlgorithmCommand,
    common=(
        *("actors", "envs_per_actor", "env_kwargs", "wrapper", "vectorization", "algo"),
        *("network", "batch_size", "seconds", "repeats", "config", "out"),
    ),
    params=[
        ENV,
        GroupedOption(
            "--actors",
            group="scale",
            metavar="N",
            help="The number of actor processes to train with. [1]",
        ),
        *(
            each
            for each in settings_options(["measuring", "training"])
            if each.name not in ("actors", "cluster_wait")  # profile never uses a cluster
        ),
        GroupedOption(
            "--seconds",
            group="measuring",
            metavar="N",
            help="The minimum length of each measurement window, in seconds. [2.0]",
        ),
        GroupedOption(
            "--repeats",
            group="measuring",
            metavar="N",
            help="How many times to measure the env alone, and likewise training, both with and "
            "without the profiler. [3]",
        ),
        CONFIG,
        OUT,
        JSON,
    ],
)
def profile(as_json: bool, **options: Any) -> None:
    """Show where the time goes, by stage and by function.

    The env is profiled alone, and then in real training, inside the actors' and the learner's
    processes.

    ENV is a Gymnasium id, module:EnvId, or a class or factory as module:Name or file.py:Name.
    """
    with prepared_run("profile", False, **options) as (values, out):
        from rollbench.bench.commands.profile import profile as profile_command

        result = profile_command.profile(out=out, **values)
    show(result, as_json)
    if any(case.status == "failed" for case in result.cases):
        sys.exit(1)
