"""The `compare` command."""

from pathlib import Path

import click

from rollbench.cli import gate


@click.command(params=list(gate.OPTIONS))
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
    gate.check_one_format(as_markdown, as_json)
    from rollbench import bench

    gate.finish(bench.compare(base, new, threshold=threshold), strict, as_markdown, as_json)
