"""The `serve` command."""

import math
from pathlib import Path
from typing import Any

import click

from rollbench.cli import progress
from rollbench.cli.options import FILE, GroupedCommand, GroupedOption
from rollbench.server.limits import Limits

_HOST = {"default": "127.0.0.1", "metavar": "HOST"}
_PORT = {"type": click.IntRange(0, 65535), "metavar": "PORT"}
_COUNT = {"type": click.IntRange(1, 10**12), "metavar": "N"}


def _seconds(context: click.Context, parameter: click.Parameter, value: float) -> float:
    if not 0 < value < math.inf:
        raise click.BadParameter(f"{value} is not a positive number of seconds")
    return value


_SECONDS = {"type": float, "metavar": "N", "callback": _seconds}


class _Option(GroupedOption):
    """Shows its default as `sweep`'s options do, without click's note on the range."""

    def __init__(self, group: str, name: str, text: str, **details: Any) -> None:
        if "default" in details and not details.get("is_flag"):
            text += f" [{details['default']}]"
        super().__init__(name, group=group, help=text, **details)

    def get_help_extra(self, ctx: click.Context) -> Any:
        return {}


def _group(title: str, *options: tuple[str, str, dict[str, Any]]) -> list[click.Parameter]:
    return [_Option(title, name, text, **details) for name, text, details in options]


_PARAMETERS = [
    *_group(
        "listening",
        ("--host", "The API's address. Any but loopback needs a token.", _HOST),
        ("--port", "The API's port; 0 picks a free one.", _PORT | {"default": 50051}),
        ("--token-file", "The token that clients must give. Or set ROLLBENCH_TOKEN.", FILE),
        ("--tls-cert", "A PEM certificate chain, to serve the API over TLS.", FILE),
        ("--tls-key", "The certificate's private key.", FILE),
        ("--metrics-host", "The address of /metrics, which asks for no token.", _HOST),
        ("--metrics-port", "The port of /metrics.", _PORT | {"default": 9464}),
        ("--metrics-sweeps", "How many sweeps stay exported.", _COUNT | {"default": 20}),
        ("--web-port", "Show the queue, the history and the reports to browsers.", _PORT),
        ("--web-host", "The address of those pages. Any but loopback needs a token.", _HOST),
    ),
    *_group(
        "running",
        (
            "--data-dir",
            "Where runs and their results are kept.",
            {"type": click.Path(path_type=Path), "default": "runs/service", "metavar": "DIR"},
        ),
        (
            "--address",
            "Run on this Ray cluster, instead of on this machine.",
            {"metavar": "auto|HOST:PORT"},
        ),
        (
            "--stop-seconds",
            "How long a run gets to save itself and stop, before it is killed.",
            _SECONDS | {"default": 15},
        ),
    ),
    *_group(
        "what clients may run",
        (
            "--env-dir",
            "Allow file.py:name for the files under this folder.",
            {"type": click.Path(exists=True, file_okay=False, path_type=Path), "metavar": "DIR"},
        ),
        (
            "--allow-env",
            "Also allow exactly this ENV, such as module:EnvId or module:Class. Repeatable.",
            {"multiple": True, "metavar": "ENV"},
        ),
        (
            "--allow-wrapper",
            "Also allow this wrapper, such as gymnasium.wrappers:TimeLimit. Repeatable.",
            {"multiple": True, "metavar": "MODULE:NAME"},
        ),
        (
            "--registered-envs/--no-registered-envs",
            "Allow Gymnasium's own ids and Synthetic-v0. [on]",
            {"default": True, "is_flag": True},
        ),
        (
            "--allow-text-arg",
            "Let an env's, wrapper's or algorithm's argument of this name hold text. Repeatable.",
            {"multiple": True, "metavar": "NAME"},
        ),
    ),
    *_group(
        "limits",
        ("--max-queue", "Runs that may wait.", _COUNT | {"default": Limits.queue}),
        ("--max-actors", "Actors at a point.", _COUNT | {"default": Limits.actors}),
        ("--max-envs", "Envs at a point, over all actors.", _COUNT | {"default": Limits.envs}),
        (
            "--max-rows",
            "Rows in a batch, a round of rollouts or a replay.",
            _COUNT | {"default": Limits.rows},
        ),
        (
            "--max-run-seconds",
            "A sweep that must take longer is refused, and one that does is stopped.",
            _SECONDS | {"default": Limits.run_seconds},
        ),
    ),
]


@click.command(cls=GroupedCommand, params=_PARAMETERS)
def serve(**given: Any) -> None:
    """Run sweeps for gRPC clients, and export their metrics.

    Runs take turns, and survive a restart. `rollbench runs` is the client.
    """
    from rollbench.bench.harness.preflight import check_address
    from rollbench.server import access, serving
    from rollbench.server.allow_list import AllowList, registered_ids
    from rollbench.server.listener import Endpoint

    if given["address"] is not None:  # or every run would fail, blaming its client
        check_address(given["address"])
    token = access.read_token(given["token_file"])
    endpoint = Endpoint(given["host"], given["port"], token, given["tls_cert"], given["tls_key"])
    names = registered_ids() if given["registered_envs"] else frozenset()
    service = serving.Service(
        endpoint=endpoint,
        metrics_host=given["metrics_host"] or "127.0.0.1",
        metrics_port=given["metrics_port"],
        web_host=given["web_host"] or "127.0.0.1",
        web_port=given["web_port"],
        kept_sweeps=given["metrics_sweeps"],
        data_dir=given["data_dir"],
        allowed=AllowList(
            names.union(given["allow_env"]),
            given["env_dir"],
            frozenset(given["allow_text_arg"]),
            frozenset(given["allow_wrapper"]),
        ),
        limits=Limits(
            queue=given["max_queue"],
            actors=given["max_actors"],
            envs=given["max_envs"],
            rows=given["max_rows"],
            run_seconds=given["max_run_seconds"],
        ),
        address=given["address"],
        grace=given["stop_seconds"],
    )
    with progress.shown():
        serving.serve(service)
