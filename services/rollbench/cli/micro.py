"""The `micro` command."""

import sys
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import click

from rollbench.bench.micro.suites import NAMES
from rollbench.cli import progress
from rollbench.cli.options import GroupedCommand, Option
from rollbench.cli.output import JSON, OUT, new_folder, prints_diverted, show
from rollbench.config.micro_settings import MicroSettings


def _options() -> list[click.Parameter]:
    """Each yields the text as typed, or None: the model does all the parsing."""
    options: list[click.Parameter] = []
    for name, field in MicroSettings.model_fields.items():
        assert isinstance(field.json_schema_extra, dict)
        default = _typed(field.default)
        options.append(
            Option(
                "--" + name.replace("_", "-"),
                group=str(field.json_schema_extra["group"]),
                metavar=_metavar(field.annotation),
                help=f"{field.description} [{default}]" if default else field.description,
            )
        )
    return options


def _typed(value: object, separator: str = ",") -> str:
    if isinstance(value, tuple):
        return separator.join(_typed(part, "x") for part in value)
    return "" if isinstance(value, dict | None) else str(value)


def _metavar(annotation: object) -> str:
    if get_origin(annotation) is Literal:
        return "|".join(get_args(annotation))
    named: dict[object, str] = {tuple: "N,N", dict: "JSON", str: "TEXT"}
    if annotation == str | None:
        return "TEXT"
    return named.get(get_origin(annotation) or annotation, "N")


@click.command(
    cls=GroupedCommand,
    params=[
        click.Argument(["suites"], nargs=-1, metavar="[SUITE]..."),
        *_options(),
        OUT,
        JSON,
    ],
    help=f"Time the parts alone.\n\nThe suites are {', '.join(NAMES)}. Without any, all run.",
)
def micro(suites: tuple[str, ...], out: Path | None, as_json: bool, **options: Any) -> None:
    with progress.shown(), prints_diverted():
        from rollbench.bench.micro import running

        out = out or new_folder("micro", "-".join(suites) or "all")
        result = running.micro(suites, out=out, **options)
    show(result, as_json)
    if any(case.status == "failed" for case in result.cases):
        sys.exit(1)
