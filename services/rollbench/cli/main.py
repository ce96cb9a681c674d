"""The `rollbench` command, and its exit statuses."""

import importlib
import io
import signal
import sys
from typing import Any, NoReturn

import click

from rollbench.core.errors import BadInput, RunFailed
from rollbench.report.text import printable

# Each command, in the order of --help, and the module that defines it.
_COMMANDS = {"sweep": "run", "train": "run"} | {
    name: name for name in ("check", "profile", "micro", "compare", "report", "serve", "runs")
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
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # not every locale can write × and →
    cli()


def _exit(status: int, message: str) -> NoReturn:
    click.echo("\n".join(map(printable, message.splitlines())), err=True)
    sys.exit(status)
