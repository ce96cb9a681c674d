"""The `export` command, which saves a trained policy as an ONNX model."""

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
    help="The ONNX file to write. [policy.onnx, in the policy's folder]",
)
@click.option(
    "--network",
    metavar="FILE.py:NAME",
    help="The --network that the policy was trained with, if there was one.",
)
@click.option(
    "--acting",
    type=click.Choice(["greedy", "sampled"], case_sensitive=False),
    help="Whether the model returns the most likely action (greedy) or a random draw from "
    "the policy (sampled). [whichever the run's final score used]",
)
def export(source: Path, out: Path | None, network: str | None, acting: Any) -> None:
    """Write a trained policy as an ONNX model that takes raw observations.

    POLICY is a training run's folder, or its policy.npz. Exporting needs two more packages: pip
    install onnx onnxscript
    """
    with prints_diverted():
        from rollbench.bench.commands import export as export_command

        written, acting = export_command.export(source, out, network, acting)
    progress.write(f"Saved {printable(str(written))}\n")
    if acting == "sampled":
        progress.write("The model draws its actions at random, as the trained policy does.\n")
