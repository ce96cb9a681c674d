"""The `plan` and `probe` commands."""

import os
from pathlib import Path
from typing import Any

import click

from rollbench import bench
from rollbench.cli import progress
from rollbench.cli.options import FILE, GroupedOption, settings_options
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
            help="The machines that you could rent, and their prices. Repeat it for several files. "
            "Without one, the answer is in cores.",
            **FILE,
        ),
        *settings_options(model=PlanGoal),
        GroupedOption(
            "--out",
            type=click.Path(path_type=Path),
            metavar="DIR",
            help="A folder for plan.html, and the best option's train.yaml and `ray up` file.",
        ),
        GroupedOption("--json", "as_json", is_flag=True, help="Print the plan as JSON."),
    ]
)
def plan(result: Path, as_json: bool, out: Path | None, **options: Any) -> None:
    """Say what to rent, how long it will take and what it will cost.

    RESULT is the folder or result.json of a sweep or of tune. Nothing is measured.
    """
    show(bench.plan(result, out=out, **options), as_json)
    if out:
        progress.write(f"Saved the plan's files in {printable(str(out))}\n")
    elif not as_json:
        progress.write("--out DIR writes a chart, and the files to run the first choice with.\n")


@click.command(
    params=[
        _RESULT,
        GroupedOption(
            "--name", required=True, help="Of this kind of machine, such as its instance type."
        ),
        GroupedOption("--price", required=True, metavar="N", help="For an hour of it."),
        *(each for each in settings_options() if each.name in GIVEN_AGAIN),
        GroupedOption("--out", help="Write to this file instead of standard output.", **FILE),
    ]
)
def probe(result: Path, name: str, price: str, out: Path | None, **flags: Any) -> None:
    """Time your env and learner on this machine, and write its entry for `plan --machines`.

    RESULT is the sweep or search that you will plan from. Run this where its ENV can be found.
    If it hides a secret, give that again with --env-kwargs, --algo-kwargs or --wrapper.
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
