"""The `plan` and `probe` commands, which work out which machines to rent for a training run."""

import os
from pathlib import Path
from typing import Any

import click

from rollbench import bench
from rollbench.cli import progress
from rollbench.cli.help import GroupedOption
from rollbench.cli.options import FILE, settings_options
from rollbench.cli.output import prints_diverted, show
from rollbench.config.plan_settings import PlanGoal
from rollbench.config.secret_settings import GIVEN_AGAIN
from rollbench.core.errors import BadInput
from rollbench.report.text import printable

_RESULT = click.Argument(["result"], type=click.Path(path_type=Path))


@click.command(
    params=[
        _RESULT,
        GroupedOption(
            "--machines",
            multiple=True,
            help="A YAML file of the machines that you could rent, with their prices. Repeat the "
            "flag for several files. Without it, the plan gives a number of cores.",
            **FILE,
        ),
        *settings_options(model=PlanGoal),
        GroupedOption(
            "--out",
            type=click.Path(path_type=Path),
            metavar="DIR",
            help="Save the plan in this folder: plan.html, and a train.yaml, Slurm script and "
            "`ray up` file for the best option.",
        ),
        GroupedOption("--json", "as_json", is_flag=True, help="Print the plan as JSON."),
    ]
)
def plan(result: Path, as_json: bool, out: Path | None, **options: Any) -> None:
    """Recommend machines to rent, with the training's duration and cost.

    RESULT is the folder or result.json of sweep, tune or measure. The plan is computed from it,
    without measuring anything.
    """
    show(bench.plan(result, out=out, **options), as_json)
    if out:
        progress.write(f"Saved the plan's files in {printable(str(out))}\n")
    elif not as_json:
        progress.write("Add --out DIR to save a chart, and the config files for the best choice.\n")


@click.command(
    params=[
        _RESULT,
        GroupedOption(
            "--name",
            required=True,
            help="The name of this type of machine in the plan, such as its instance type.",
        ),
        GroupedOption(
            "--price",
            required=True,
            metavar="N",
            help="The price of this machine for one hour, such as 0.82 or $0.82.",
        ),
        *(each for each in settings_options() if each.name in GIVEN_AGAIN),
        GroupedOption(
            "--out",
            help="Write the machine's entry to this new file instead of standard output.",
            **FILE,
        ),
    ]
)
def probe(result: Path, name: str, price: str, out: Path | None, **flags: Any) -> None:
    """Time your env and learner on this machine, for `plan --machines`.

    RESULT is the sweep or tune result that you will plan from, and its env must be importable here.
    If the result shows a secret as ***, give that value again with --env-kwargs, --algo-kwargs or
    --wrapper.
    """
    if out and os.path.lexists(out):
        raise BadInput(f"{out} exists: choose another --out. `plan` takes several files.")
    from rollbench.results import store

    secrets = {option: value for option, value in flags.items() if value is not None}
    out = out and out.absolute()  # an env may change the working folder
    with progress.shown(), prints_diverted(store.load(result).config, secrets):
        from rollbench.bench.commands.probe import probe_machine

        text = probe_machine(result, name, price, secrets)
    try:
        store.write_text(out, text) if out else click.echo(text, nl=False)
    except OSError as error:
        if out is None:
            raise
        click.echo(text, nl=False)
        raise BadInput(f"cannot write {out}: {error.strerror}") from None
