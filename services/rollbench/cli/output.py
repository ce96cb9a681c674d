"""Shared steps of the measuring commands: choose the output folder, and print the result."""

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
from rollbench.cli.help import GroupedOption
from rollbench.cli.options import merged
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
    help="The folder to save result.json and report.html in. [a new folder under runs/]",
)
JSON = GroupedOption(
    "--json", "as_json", is_flag=True, help="Print result.json instead of the tables."
)


@contextmanager
def prepared_run(
    command: str, resume: bool, config: Path | None, out: Path | None, **flags: Any
) -> Iterator[tuple[dict[str, Any], Path]]:
    """Prepare a command's run, and yield its unparsed settings and its output folder.

    Inside the context, progress is shown and whatever the env prints goes to standard error.
    """
    earlier = None
    if resume:
        from rollbench.bench.harness.recording import Recording

        earlier = Recording(out, resume).earlier
        if earlier is None and not (config or flags["env"]):
            raise BadInput(f"cannot resume: there is no result in {out}")
        if earlier and earlier.kind != command:
            resumable = earlier.kind in ("sweep", "tune", "train")
            advice = f"; use `rollbench {earlier.kind} --resume`" if resumable else ""
            raise BadInput(f"cannot resume: {out} holds a {earlier.kind} result{advice}")
    values = merged(config, flags, earlier.config if earlier else None)
    with progress.shown() as log, prints_diverted(values):
        log.info("Checking %s", values["env"])
        with folder_for(out, command, str(values["env"])) as folder:
            yield values, folder


@contextmanager
def prints_diverted(*settings: Mapping[str, Any]) -> Iterator[None]:
    """Redirect standard output to standard error, so that it carries only the command's result.

    This also covers an env's C code and child processes. The secrets in `settings` are hidden in
    what they print.
    """
    for each in settings:
        remember_secrets(each)
    results = os.dup(1)
    os.dup2(2, 1)
    try:
        with filtered_output(), redirect_stdout(sys.stderr):
            yield
    finally:
        ctypes.CDLL(None).fflush(None)  # or C's buffered output would follow the result
        os.dup2(results, 1)
        os.close(results)


def show(subject: "Stored | Comparison | Checkup | History | Plan", as_json: bool) -> None:
    from rich.console import Console

    from rollbench.report.formats import terminal
    from rollbench.results import store

    if as_json and isinstance(subject, BaseModel):
        click.echo(store.to_json(subject), nl=False)
    else:
        Console().print(terminal.render(subject), crop=False)


def folder_for(out: Path | None, command: str, env: str) -> AbstractContextManager[Path]:
    """Return a context that gives the absolute path of `out`, or of a new folder under runs/."""
    if out:
        return nullcontext(out.absolute())
    from rollbench.results.folder import reserved

    name = re.sub(r"[^A-Za-z0-9_-]+", "_", env.rpartition(":")[2])[:40]
    return reserved(Path("runs", f"{datetime.now():%Y%m%d-%H%M%S}-{command}-{name}"))
