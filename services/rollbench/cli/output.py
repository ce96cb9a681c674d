"""What the commands that write a result do before and after measuring."""

import ctypes
import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, redirect_stdout
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from pydantic import BaseModel

from rollbench.cli import progress
from rollbench.cli.options import GroupedOption, merged
from rollbench.config.secret_settings import remember_secrets
from rollbench.core.errors import BadInput
from rollbench.core.secrets.output import filtered_output

if TYPE_CHECKING:
    from rollbench.analysis.compare.comparison import Comparison
    from rollbench.analysis.compare.history import History
    from rollbench.results.checkup import Checkup
    from rollbench.results.plan import Plan
    from rollbench.results.store import Stored

OUT = GroupedOption(
    "--out",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="The folder for result.json and report.html. [a new one under runs/]",
)
JSON = GroupedOption("--json", "as_json", is_flag=True, help="Print result.json, not the tables.")


@contextmanager
def begun(
    command: str, resume: bool, config: Path | None, out: Path | None, **flags: Any
) -> Iterator[tuple[dict[str, Any], Path]]:
    """Yields the settings and the output folder, with progress on display."""
    earlier = None
    if resume:
        from rollbench.bench.harness.recording import Recording

        earlier = Recording(out, resume).earlier
        if earlier is None and not (config or flags["env"]):
            raise BadInput(f"cannot resume: there is no result in {out}")
        if earlier and earlier.kind != command:
            can = earlier.kind in ("sweep", "tune", "train")
            advice = f"; use `rollbench {earlier.kind} --resume`" if can else ""
            raise BadInput(f"cannot resume: {out} holds a {earlier.kind} result{advice}")
    values = merged(config, flags, earlier.config if earlier else None)
    with progress.shown() as log, prints_diverted(values):
        log.info("Checking %s", values["env"])
        with folder_for(out, command, str(values["env"])) as folder:
            yield values, folder


@contextmanager
def prints_diverted(*settings: Mapping[str, Any]) -> Iterator[None]:
    """Keeps standard output for results, whatever an env, its C code or its children print.

    What they print goes to standard error, without the secrets that are in `settings`.
    """
    for each in settings:
        remember_secrets(each)
    results = os.dup(1)
    os.dup2(2, 1)
    try:
        with filtered_output(), redirect_stdout(sys.stderr):
            yield
    finally:
        ctypes.CDLL(None).fflush(None)  # C would otherwise write its buffer at exit
        os.dup2(results, 1)
        os.close(results)


def show(subject: "Stored | Comparison | Checkup | History | Plan", as_json: bool) -> None:
    from rich.console import Console

    from rollbench.report.formats import terminal
    from rollbench.results import store

    if as_json and isinstance(subject, BaseModel):
        click.echo(store.to_json(subject), nl=False)
    else:
        Console().print(terminal.render(subject))


def folder_for(out: Path | None, command: str, env: str) -> AbstractContextManager[Path]:
    """`out`, or a new folder under runs/. Either is absolute."""
    if out:
        return nullcontext(out.absolute())
    from rollbench.results.folder import reserved

    name = re.sub(r"[^A-Za-z0-9_-]+", "_", env.rpartition(":")[2])[:40]
    return reserved(Path("runs", f"{datetime.now():%Y%m%d-%H%M%S}-{command}-{name}"))
