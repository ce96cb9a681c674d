"""The `compare` and `ab` commands, whose exit status tells of a regression."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rollbench import bench
from rollbench.cli.options import CONFIG, ENV, GroupedCommand, GroupedOption, settings_options
from rollbench.cli.output import OUT, begun, show
from rollbench.config.ab_settings import AbSettings

if TYPE_CHECKING:
    from rollbench.analysis.compare.comparison import Comparison
    from rollbench.results.ab import AbResult

REGRESSED, INCONCLUSIVE = 1, 3

_OTHER_GROUPS = ("measuring", "training", "in and out")
_FOR_RAY = ("actors", "backend", "max_restarts", "cluster_wait")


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


_GATE: list[click.Parameter] = [
    GroupedOption(
        "--threshold",
        default="5%",
        show_default=True,
        callback=_threshold,
        metavar="PERCENT",
        help="The least change that matters, as 5% or 0.05.",
    ),
    GroupedOption(
        "--strict", is_flag=True, help=f"Exit with {INCONCLUSIVE} if the result is inconclusive."
    ),
    GroupedOption(
        "--markdown", "as_markdown", is_flag=True, help="Print Markdown for a pull request."
    ),
    GroupedOption("--json", "as_json", is_flag=True, help="Print JSON."),
]


@click.command(params=list(_GATE))
@click.argument("base", type=click.Path(path_type=Path))
@click.argument("new", type=click.Path(path_type=Path))
def compare(
    base: Path, new: Path, threshold: float, strict: bool, as_markdown: bool, as_json: bool
) -> None:
    """Check whether run NEW is slower than run BASE.

    Each is a result.json or its folder: both of sweep, of measure, of micro or of profile. Exits
    with 1 if a point is significantly slower by more than the threshold, or was measured in BASE
    and failed in NEW.
    """
    _check_one_format(as_markdown, as_json)
    _finish(bench.compare(base, new, threshold=threshold), strict, as_markdown, as_json)


@click.command(
    cls=GroupedCommand,
    params=[
        ENV,
        GroupedOption(
            "--base",
            group="versions",
            required=True,
            metavar="REF_OR_FOLDER",
            help="The version to compare with: a git reference, or a folder like the working one.",
        ),
        GroupedOption(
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
        *_GATE,
    ],
)
def ab(strict: bool, as_markdown: bool, as_json: bool, **options: Any) -> None:
    """Check whether a change to your code slowed it down.

    Both versions run at once, and take turns, so a busy machine slows both alike. Exits with 1 if
    NEW is significantly slower by more than the threshold, or fails. A change that the workload
    never ran is inconclusive. ENV is as for sweep.
    """
    _check_one_format(as_markdown, as_json)
    with begun("ab", False, **options) as (values, out):
        result = bench.ab(out=out, **values)
    _finish(result, strict, as_markdown, as_json)


def _check_one_format(as_markdown: bool, as_json: bool) -> None:
    if as_markdown and as_json:
        raise click.UsageError("give --markdown or --json, not both")


def _finish(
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
