"""The `serve` command, which runs a queue of sweeps behind a gRPC API."""

import math
from pathlib import Path
from typing import Any

import click

from rollbench.cli import progress
from rollbench.cli.help import GroupedCommand, GroupedOption
from rollbench.cli.options import FILE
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
    """An option whose help ends with its default in brackets, without click's note on its range."""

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
        (
            "--host",
            "The address that the gRPC API listens on. Any address other than loopback needs "
            "a token.",
            _HOST,
        ),
        (
            "--port",
            "The port of the gRPC API. With 0, a free port is picked.",
            _PORT | {"default": 50051},
        ),
        (
            "--token-file",
            "A file that holds the token that clients must send. Without it, the token is "
            "read from ROLLBENCH_TOKEN.",
            FILE,
        ),
        ("--tls-cert", "A PEM certificate chain, to serve the API over TLS.", FILE),
        ("--tls-key", "The PEM private key for --tls-cert.", FILE),
        (
            "--metrics-host",
            "The address that serves Prometheus metrics at /metrics, which needs no token.",
            _HOST,
        ),
        (
            "--metrics-port",
            "The port that serves Prometheus metrics at /metrics.",
            _PORT | {"default": 9464},
        ),
        (
            "--metrics-sweeps",
            "How many of the latest sweeps have their results in the Prometheus metrics.",
            _COUNT | {"default": 20},
        ),
        (
            "--web-port",
            "Serve web pages of the queue, the history and the reports on this port. By "
            "default there are none.",
            _PORT,
        ),
        (
            "--web-host",
            "The address that serves the web pages of --web-port. Any address other than "
            "loopback needs a token.",
            _HOST,
        ),
    ),
    *_group(
        "running",
        (
            "--data-dir",
            "The folder in which the service keeps its queue and its runs' results.",
            {"type": click.Path(path_type=Path), "default": "runs/service", "metavar": "DIR"},
        ),
        (
            "--address",
            "Run the sweeps on this existing Ray cluster, instead of on this machine.",
            {"metavar": "auto|HOST:PORT"},
        ),
        (
            "--stop-seconds",
            "The seconds that a run gets to save its results when it is told to stop, before "
            "it is killed.",
            _SECONDS | {"default": 15},
        ),
    ),
    *_group(
        "what clients may run",
        (
            "--env-dir",
            "Let clients run code from the files under this folder, as file.py:name.",
            {"type": click.Path(exists=True, file_okay=False, path_type=Path), "metavar": "DIR"},
        ),
        (
            "--allow-env",
            "Let clients run exactly this ENV, such as module:EnvId or module:Class. Repeat "
            "the flag for several.",
            {"multiple": True, "metavar": "ENV"},
        ),
        (
            "--allow-wrapper",
            "Let clients use this wrapper, such as gymnasium.wrappers:TimeLimit. Repeat the "
            "flag for several.",
            {"multiple": True, "metavar": "MODULE:NAME"},
        ),
        (
            "--registered-envs/--no-registered-envs",
            "Let clients run Gymnasium's built-in envs and Synthetic-v0. [on]",
            {"default": True, "is_flag": True},
        ),
        (
            "--allow-text-arg",
            "Let clients pass text in the env, wrapper or algorithm argument of this name. "
            "Text is refused by default, since it could name a file or a module. Repeat the "
            "flag for several names.",
            {"multiple": True, "metavar": "NAME"},
        ),
    ),
    *_group(
        "limits",
        (
            "--max-queue",
            "The most runs that may wait in the queue.",
            _COUNT | {"default": Limits.queue},
        ),
        (
            "--max-actors",
            "The most actors, and the most env subprocesses, that a client may ask for at once.",
            _COUNT | {"default": Limits.actors},
        ),
        (
            "--max-envs",
            "The most copies of the env that a client may ask for at once, over all actors.",
            _COUNT | {"default": Limits.envs},
        ),
        (
            "--max-rows",
            "The most samples that a client may ask for in a batch, in the replay buffer, or "
            "in one rollout from every actor.",
            _COUNT | {"default": Limits.rows},
        ),
        (
            "--max-run-seconds",
            "The most seconds that a run may take. A sweep that is certain to take longer is "
            "refused, and a run that reaches the limit is stopped.",
            _SECONDS | {"default": Limits.run_seconds},
        ),
    ),
]


@click.command(cls=GroupedCommand, params=_PARAMETERS)
def serve(**given: Any) -> None:
    """Run sweeps for gRPC clients, and export their metrics to Prometheus.

    Runs are queued and run one at a time, and the queue survives a restart. `rollbench runs` is the
    client.
    """
    from rollbench.bench.harness.preflight import check_address
    from rollbench.server import access, serving
    from rollbench.server.allow_list import AllowList, registered_ids
    from rollbench.server.listener import Endpoint

    if given["address"] is not None:  # check now, or every run would fail as bad input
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
    with progress.shown(may_idle=True):
        serving.serve(service)
