"""The `check` command, which tests an env for defects and times its steps."""

import sys
from typing import Any

import click

from rollbench.cli import progress
from rollbench.cli.options import settings_options
from rollbench.cli.output import prints_diverted, show

_SHARED = (
    *("env_kwargs", "wrapper", "vectorization", "autoreset", "env_device"),
    *("network", "envs_per_actor", "seed", "step_timeout"),
)


@click.command(params=[each for each in settings_options() if each.name in _SHARED])
@click.argument("env")
@click.option(
    "--seconds",
    metavar="N",
    help="The seconds to step the env for. The check stops sooner after 5,000 steps. [2.0]",
)
@click.option("--json", "as_json", is_flag=True, help="Print the findings as JSON.")
def check(env: str, as_json: bool, **options: Any) -> None:
    """Check whether an env works with rollbench, and what its steps cost.

    With --network, it also times inference and PPO's update, and names the likely limit.

    The exit status is 1 if a problem would stop a sweep or spoil its training.

    ENV is a Gymnasium id, module:EnvId, or a class or factory as module:Name or file.py:Name.
    """
    with progress.shown() as log, prints_diverted(options):
        log.info("Checking %s", env)
        from rollbench.bench.commands.check import check as check_command
        from rollbench.results.hiding import without_secrets

        checkup = without_secrets(check_command.check(env, **options))

    show(checkup, as_json)
    if not checkup.works:
        sys.exit(1)
