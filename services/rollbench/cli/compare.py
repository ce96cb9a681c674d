"""The `compare` command."""

from pathlib import Path

import click

from rollbench.cli.output import show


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


@click.command()
@click.argument("base", type=click.Path(path_type=Path))
@click.argument("new", type=click.Path(path_type=Path))
@click.option(
    "--threshold",
    default="5%",
    show_default=True,
    callback=_threshold,
    metavar="PERCENT",
    help="The least change that matters, as 5% or 0.05.",
)
@click.option("--markdown", "as_markdown", is_flag=True, help="Print Markdown for a pull request.")
@click.option("--json", "as_json", is_flag=True, help="Print the comparison as JSON.")
def compare(base: Path, new: Path, threshold: float, as_markdown: bool, as_json: bool) -> None:
    """Check whether run NEW is slower than run BASE.

    Each is a result.json or its folder: two sweeps, two micro runs or two profiles. Exits with 1 if
    a point is significantly slower by more than the threshold, or was measured in BASE and failed
    in NEW.
    """
    if as_markdown and as_json:
        raise click.UsageError("give --markdown or --json, not both")
    from rollbench import bench

    outcome = bench.compare(base, new, threshold=threshold)
    if as_markdown:
        click.echo(bench.render(outcome, "markdown"), nl=False)
    else:
        show(outcome, as_json)
    if outcome.regressed:
        click.get_current_context().exit(1)
