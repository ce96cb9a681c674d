"""The `rollbench` command, and its exit statuses."""

import gc
import importlib
import io
import os
import signal
import sys
from typing import Any, NoReturn

import click

from rollbench.cli import progress
from rollbench.core.errors import BadInput, RunFailed
from rollbench.report.text import printable

# Each command, in the order of --help, and the module that defines it.
_COMMANDS = {
    **dict.fromkeys(("sweep", "tune", "train"), "run"),
    "measure": "measure",
    **dict.fromkeys(("plan", "probe"), "plan"),
    **{name: name for name in ("check", "profile", "micro")},
    **dict.fromkeys(("ab", "compare"), "compare"),
    **{name: name for name in ("report", "export", "serve", "runs")},
}


class _Group(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module = importlib.import_module(f"rollbench.cli.{_COMMANDS[cmd_name]}")
        command: click.Command = getattr(module, cmd_name)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BadInput as error:
            _exit(2, f"Error: {error}")
        except RunFailed as error:
            _exit(1, f"Error: {error}")
        except KeyboardInterrupt:
            _exit(130, "Interrupted.")


@click.group(
    cls=_Group,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="rollbench")
def cli() -> None:
    """How many actors should your RL environment get, and what holds it back?"""


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as it is under nohup
        signal.signal(signal.SIGHUP, _hang_up)
    _guard_stdout()
    try:
        cli()
    except _CannotPrint as error:
        _exit(os.EX_IOERR, f"Error: {error}")
    finally:
        gc.freeze()  # or Python would search every module for cycles as it exits
        try:
            print(end="", file=sys.stderr, flush=True)
        except OSError:  # text that is stuck in its buffer would change the exit status
            os.dup2(os.open(os.devnull, os.O_WRONLY), 2)


class _CannotPrint(Exception):
    """Not an OSError: click and rich answer a broken pipe with exit status 1."""


class _RawStdout(io.FileIO):
    def write(self, content: Any) -> int:
        try:
            return super().write(content)
        except OSError as error:
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python tries again as it exits
            raise _CannotPrint(f"cannot write to standard output: {error.strerror}") from None


def _guard_stdout() -> None:
    """From now on, a failed write raises `_CannotPrint`, and cannot pass for a regression."""
    if sys.stdout is None:  # it was closed, and the next file opened would take its place
        os.dup2(os.open(os.devnull, os.O_RDONLY), 1)
    sys.stdout = io.TextIOWrapper(
        io.BufferedWriter(_RawStdout(1, "w", closefd=False)),
        encoding=getattr(sys.stdout, "encoding", None),
        errors="replace",  # not every locale can write × and →
        line_buffering=True,
    )


def _hang_up(number: int, frame: object) -> None:
    """A closing terminal and its shell each send one, and the second must not spoil the save."""
    signal.signal(signal.SIGHUP, lambda number, frame: None)
    raise KeyboardInterrupt


def _exit(status: int, message: str) -> NoReturn:
    progress.write("".join(f"{printable(line)}\n" for line in message.splitlines()))
    sys.exit(status)
