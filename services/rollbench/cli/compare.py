"""The `compare` and `ab` commands, whose exit status reports whether there is a regression."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rollbench import bench
from rollbench.cli.help import AlgorithmCommand, GroupedOption
from rollbench.cli.options import CONFIG, ENV, settings_options
from rollbench.cli.output import OUT, prepared_run, show
from rollbench.config.ab_settings import AbSettings

if TYPE_CHECKING:
    from rollbench.analysis.compare.comparison import Comparison
    from rollbench.results.ab import AbResult

REGRESSED, INCONCLUSIVE = 1, 3

_UNUSED_GROUPS = ("measuring", "training", "in and out")
_RAY_ONLY = ("actors", "backend", "max_restarts", "cluster_wait")


def _threshold(context: click.Context, parameter: click.Parameter, text: str) -> float:
    text = text.strip()
    try:
        number = float(text.removesuffix("%"))
    except ValueError:
        raise click.BadParameter(f"{text!r} is not a percentage such as 5%") from None
    # A user who types 0.5 or 5 means per cent. Read as a fraction, it would let regressions pass.
    if not text.endswith("%") and number >= 0.5:
        raise click.BadParameter(f"{text} has no unit; write a percentage such as 5%")
    fraction = number / 100 if text.endswith("%") else number
    if not 0 <= fraction < 1:
        raise click.BadParameter(f"{text} must be at least 0% and below 100%")
    return fraction


_REGRESSION_OPTIONS: list[click.Parameter] = [
    GroupedOption(
        "--threshold",
        default="5%",
        show_default=True,
        callback=_threshold,
        metavar="PERCENT",
        help="The smallest change in speed that counts as slower or faster, written as 5% or 0.05.",
    ),
    GroupedOption(
        "--strict",
        is_flag=True,
        help=f"Exit with {INCONCLUSIVE} instead of 0 if the comparison is inconclusive.",
    ),
    GroupedOption(
        "--markdown",
        "as_markdown",
        is_flag=True,
        help="Print the comparison as Markdown, for a pull request.",
    ),
    GroupedOption("--json", "as_json", is_flag=True, help="Print the comparison as JSON."),
]


@click.command(params=list(_REGRESSION_OPTIONS))
@click.argument("base", type=click.Path(path_type=Path))
@click.argument("new", type=click.Path(path_type=Path))
def compare(
    base: Path, new: Path, threshold: float, strict: bool, as_markdown: bool, as_json: bool
) -> None:
    """Check whether run NEW is slower than run BASE.

    BASE and NEW are each a run's folder or its result.json, and must come from the same command:
    sweep, measure, micro or profile. The exit status is 1 if a configuration is significantly
    slower by more than --threshold, or was measured in BASE and failed in NEW.
    """
    _check_one_format(as_markdown, as_json)
    _finish(bench.compare(base, new, threshold=threshold), strict, as_markdown, as_json)


@click.command(
    cls=AlgorithmCommand,
    common=(
        *("base", "new", "threshold", "scope", "budget", "env_kwargs"),
        *("wrapper", "algo", "network", "as_markdown", "config", "out"),
    ),
    params=[
        ENV,
        GroupedOption(
            "--base",
            group="versions",
            required=True,
            metavar="REF_OR_FOLDER",
            help="The version of your code to compare against: a git reference, or a folder laid "
            "out like the current one.",
        ),
        GroupedOption(
            "--new",
            group="versions",
            default=".",
            metavar="REF_OR_FOLDER",
            help="The version of your code to check for a slowdown: a git reference or a folder. "
            "[the current folder]",
        ),
        *settings_options(model=AbSettings),
        *(each for each in settings_options() if each.name == "checkpoint"),
        *(e for e in settings_options(_UNUSED_GROUPS) if e.name not in _RAY_ONLY),
        CONFIG,
        OUT,
        *_REGRESSION_OPTIONS,
    ],
)
def ab(strict: bool, as_markdown: bool, as_json: bool, **options: Any) -> None:
    """Check whether a change to your code slowed it down.

    The two versions take short turns, so a busy machine slows both alike. The exit status is 1 if
    the new version fails, or is significantly slower by more than --threshold. If the changed code
    never ran, the result is inconclusive.

    ENV is a Gymnasium id, module:EnvId, or a class or factory as module:Name or file.py:Name.
    """
    _check_one_format(as_markdown, as_json)
    with prepared_run("ab", False, **options) as (values, out):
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
