"""The `rollbench` command, and its exit statuses."""

import gc
import importlib
import os
import signal
import sys
import time
import traceback
from typing import Any, NoReturn

import click

from rollbench.cli import progress, stdout
from rollbench.core.errors import BadInput, RunFailed
from rollbench.core.secrets.finding import hidden
from rollbench.core.secrets.messages import hide_message
from rollbench.report.text import printable

_SAVING_SECONDS = 30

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
    """The top-level command. It imports subcommands on demand, and maps errors to exit statuses."""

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
        except click.UsageError as error:  # click may quote a secret from a stray argument
            if (message := hidden(error.format_message())) == error.format_message():
                raise
            raise click.UsageError(message, error.ctx) from None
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
    signal.signal(signal.SIGTERM, _Interrupter())
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup ignores SIGHUP
        signal.signal(signal.SIGHUP, signal.getsignal(signal.SIGTERM))
    stdout.guard()
    try:
        cli()
    except stdout.CannotPrint as error:
        _exit(os.EX_IOERR, f"Error: {error}")
    except Exception as error:  # Python's own traceback could show a secret
        _exit(1, hide_message("".join(traceback.format_exception(error))))
    finally:
        gc.freeze()  # or Python would search every module for cycles as it exits
        try:
            print(end="", file=sys.stderr, flush=True)
        except OSError:  # a failed flush of standard error at exit would change the exit status
            os.dup2(os.open(os.devnull, os.O_WRONLY), 2)


class _Interrupter:
    """A signal handler that raises KeyboardInterrupt, then ignores signals while the run is saved.

    Repeated signals are common: `timeout` and init systems send SIGTERM twice, and a closing
    terminal and its shell each send SIGHUP.
    """

    def __init__(self) -> None:
        self._ignore_until = 0.0

    def __call__(self, number: int, frame: object) -> None:
        if time.monotonic() >= self._ignore_until:
            self._ignore_until = time.monotonic() + _SAVING_SECONDS
            raise KeyboardInterrupt


def _exit(status: int, message: str) -> NoReturn:
    progress.write("".join(f"{printable(line)}\n" for line in message.splitlines()))
    sys.exit(status)
