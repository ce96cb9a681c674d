"""What `compare` and `ab` share: their options, output and exit statuses."""

from typing import TYPE_CHECKING

import click

from rollbench.cli.output import show

if TYPE_CHECKING:
    from rollbench.analysis.comparison import Comparison
    from rollbench.results.ab import AbResult

REGRESSED, INCONCLUSIVE = 1, 3


def _threshold(context: click.Context, parameter: click.Parameter, text: str) -> float:
    text = text.strip()
    try:
        number = float(text.removesuffix("%"))
    except ValueError:
        raise click.BadParameter(f"{text!r} is not a percentage such as 5%") from None
    # Someone who types 0.5 or 5 means per cent, and as a fraction it would disarm the gate.
    if not text.endswith("%") and number >= 0.5:
        raise click.BadParameter(f"{text} has no unit; write a percentage such as 5%")
    fraction = number / 100 if text.endswith("%") else number
    if not 0 <= fraction < 1:
        raise click.BadParameter(f"{text} is not from 0% to below 100%")
    return fraction


OPTIONS: list[click.Parameter] = [
    click.Option(
        ["--threshold"],
        default="5%",
        show_default=True,
        callback=_threshold,
        metavar="PERCENT",
        help="The least change that matters, as 5% or 0.05.",
    ),
    click.Option(
        ["--strict"], is_flag=True, help=f"Exit with {INCONCLUSIVE} if the result is inconclusive."
    ),
    click.Option(
        ["--markdown", "as_markdown"], is_flag=True, help="Print Markdown for a pull request."
    ),
    click.Option(["--json", "as_json"], is_flag=True, help="Print JSON."),
]


def check_one_format(as_markdown: bool, as_json: bool) -> None:
    if as_markdown and as_json:
        raise click.UsageError("give --markdown or --json, not both")


def finish(
    outcome: "Comparison | AbResult", strict: bool, as_markdown: bool, as_json: bool
) -> None:
    from rollbench.report.rendering import render

    if as_markdown:
        click.echo(render(outcome, "markdown"), nl=False)
    else:
        show(outcome, as_json)
    if outcome.regressed:
        click.get_current_context().exit(REGRESSED)
    if strict and outcome.inconclusive:
        click.get_current_context().exit(INCONCLUSIVE)
