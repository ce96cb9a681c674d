"""The `export` command."""

from pathlib import Path
from typing import Any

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
@click.option(
    "--acting",
    type=click.Choice(["greedy", "sampled"], case_sensitive=False),
    help="Take the most likely action, or draw one. [the way that the run scored]",
)
def export(source: Path, out: Path | None, network: str | None, acting: Any) -> None:
    """Write a trained policy as an ONNX model, with its normalisation inside.

    POLICY is a training run's folder, or its policy.npz.
    """
    with prints_diverted():
        from rollbench.bench.commands import export as export_command

        written, acting = export_command.export(source, out, network, acting)
    progress.write(f"Saved {printable(str(written))}\n")
    if acting == "sampled":
        progress.write("The model draws its actions at random, as the policy does.\n")
