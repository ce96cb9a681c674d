"""The `export` command."""

from pathlib import Path

import click

from rollbench.cli import progress
from rollbench.cli.output import prints_diverted
from rollbench.report.text import printable


@click.command()
@click.argument("source", metavar="POLICY", type=click.Path(path_type=Path))
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The file to write. [policy.onnx, beside the policy]",
)
@click.option("--network", metavar="FILE.py:NAME", help="The run's own, if it had one.")
def export(source: Path, out: Path | None, network: str | None) -> None:
    """Write a trained policy as an ONNX model, with its normalisation inside.

    POLICY is a training run's folder, or its policy.npz.
    """
    with prints_diverted():
        from rollbench.bench import exporting

        written = exporting.export(source, out, network)
    progress.write(f"Saved {printable(str(written))}\n")
