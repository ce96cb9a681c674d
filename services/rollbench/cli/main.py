"""The `rollbench` command, and its exit statuses."""

import signal
import sys
from typing import Any, NoReturn

import click

from rollbench.bench.report.text import printable
from rollbench.cli.compare import compare
from rollbench.cli.report import report
from rollbench.cli.run import sweep, train
from rollbench.core.errors import BadInput, RunFailed


class _Group(click.Group):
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
    commands=[sweep, train, compare, report],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="rollbench")
def cli() -> None:
    """How many actors should your RL environment get, and what holds it back?"""


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    cli()


def _exit(status: int, message: str) -> NoReturn:
    click.echo("\n".join(map(printable, message.splitlines())), err=True)
    sys.exit(status)
