"""The `runs` commands: the client of `rollbench serve`."""

import json
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from functools import wraps
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rollbench.cli.help import AlgorithmCommand, GroupedCommand, GroupedOption
from rollbench.cli.options import CONFIG, ENV, FILE, merged, settings_options
from rollbench.config.settings import Settings
from rollbench.config.tune_settings import TuneSettings
from rollbench.core.errors import BadInput, RunFailed
from rollbench.core.options.declaration import flag
from rollbench.report.text import printable, printable_lines
from rollbench.results.common import RunResult, variant
from rollbench.results.figures import figure, typed

if TYPE_CHECKING:
    from rollbench.server.client import Client
    from rollbench.v1.runs_pb2 import Point, Recommendation, Run

_Command = Callable[..., None]
_FOLDER: dict[str, Any] = {"type": click.Path(file_okay=False, path_type=Path), "metavar": "DIR"}


@click.group()
def runs() -> None:
    """Submit sweeps to a running `rollbench serve`, and follow their progress."""


def _command(
    name: str,
    *parameters: click.Parameter,
    cls: type[GroupedCommand] = GroupedCommand,
    common: Sequence[str] = (),
) -> Callable[[_Command], click.Command]:
    """Return a decorator that adds a function to `runs` as the subcommand `name`.

    The subcommand also takes the connection options. The function gets a connected `Client` as its
    first argument.
    """
    group = "connection"
    connection = [
        GroupedOption(
            "--server",
            group=group,
            default="127.0.0.1:50051",
            envvar="ROLLBENCH_SERVER",
            metavar="HOST:PORT",
            help="The address of the service, which ROLLBENCH_SERVER can also give. "
            "[127.0.0.1:50051]",
        ),
        GroupedOption(
            "--token-file",
            group=group,
            help="A file that holds the service's access token. Without it, the token is read from "
            "ROLLBENCH_TOKEN.",
            **FILE,
        ),
        GroupedOption(
            "--tls",
            group=group,
            is_flag=True,
            help="Connect over TLS, trusting the public certificate authorities.",
        ),
        GroupedOption(
            "--tls-ca",
            group=group,
            help="Connect over TLS, trusting the PEM certificate in this file.",
            **FILE,
        ),
    ]

    def register(function: _Command) -> click.Command:
        @runs.command(name, cls=cls, common=common, params=[*parameters, *connection])
        @wraps(function)
        def connected(
            server: str, token_file: Path | None, tls: bool, tls_ca: Path | None, **rest: Any
        ) -> None:
            from rollbench.server.access import read_token
            from rollbench.server.client import Client

            with closing(Client(server, read_token(token_file), tls=tls, ca=tls_ca)) as client:
                function(client, **rest)

        return connected

    return register


_ID = click.Argument(["run_id"], metavar="ID")
_JSON = GroupedOption("--json", "as_json", is_flag=True, help="Print JSON instead of a table.")


@_command(
    "submit",
    ENV,
    *settings_options(),
    GroupedOption(
        "--tune",
        group="limits",
        is_flag=True,
        help="Queue a search for the fastest settings, as `rollbench tune` runs, instead of a "
        "sweep.",
    ),
    *settings_options(model=TuneSettings),
    CONFIG,
    GroupedOption(
        "--wait",
        is_flag=True,
        help="Show the run's progress until it ends, and exit with the status that `sweep` would.",
    ),
    GroupedOption(
        "--out", help="Wait for the run to end, and then save its files in this folder.", **_FOLDER
    ),
    GroupedOption(
        "--request-id",
        default="",
        metavar="TEXT",
        help="A name of your choice that makes retries safe. If a run was already submitted "
        "with this name, print its id instead of queueing another.",
    ),
    cls=AlgorithmCommand,
    common=(
        *("server", "token_file", "actors", "envs_per_actor", "env_kwargs", "algo"),
        *("seconds", "repeats", "tune", "config", "wait", "out"),
    ),
)
def submit(
    client: "Client",
    config: Path | None,
    tune: bool,
    wait: bool,
    out: Path | None,
    request_id: str,
    **flags: Any,
) -> None:
    """Queue a sweep, or a search with --tune, and print its id.

    ENV is a registered Gymnasium id, or file.py:name for a file in the service's --env-dir.
    """
    from rollbench.results.folder import RunFolder

    if out:  # a retry with the same --request-id may find its own result in the folder
        RunFolder(out, resume=bool(request_id)).check_free("fetch")
    values = merged(config, flags)
    limits = TuneSettings.taken_from(values)
    if limits.model_fields_set and not tune:
        raise BadInput(f"{flag(min(limits.model_fields_set))} needs --tune")
    run = client.submit(Settings.parse(values), request_id, limits if tune else None)
    click.echo(printable(run.id))
    if wait or out:
        run = _follow(client, run.id)
        if out and run.points:
            _save(client, run.id, out)
        _require_success(run)


@_command(
    "list",
    GroupedOption(
        "--limit",
        type=click.IntRange(1, 10**9),
        default=20,
        metavar="N",
        help="The most runs to list. [20]",
    ),
    _JSON,
)
def list_runs(client: "Client", limit: int, as_json: bool) -> None:
    """List the latest runs, newest first."""
    found = list(islice(client.runs(), limit))
    if as_json:
        click.echo(json.dumps(list(map(_document, found)), indent=2))
        return
    rows = [
        (run.id, _enum_name(run, "state"), run.settings.env, run.settings.label) for run in found
    ]
    _print_table(("id", "state", "env", "label"), rows)


@_command("get", _ID, _JSON)
def get(client: "Client", run_id: str, as_json: bool) -> None:
    """Show a run's state and its measurements so far."""
    run = client.get(run_id)
    if as_json:
        click.echo(json.dumps(_document(run), indent=2))
        return
    _print_run(run)
    if run.error:
        click.echo(printable_lines(run.error))


@_command("watch", _ID)
def watch(client: "Client", run_id: str) -> None:
    """Show a run's progress until it ends.

    The exit status is the one that `sweep` would give. Ctrl-C stops watching, and the run
    continues.
    """
    run = _follow(client, run_id)
    _print_run(run)
    _require_success(run)


@_command("cancel", _ID)
def cancel(client: "Client", run_id: str) -> None:
    """Cancel a run, and wait until it has stopped. Its finished repeats are kept."""
    client.cancel(run_id)
    *_, last = client.watch(run_id)
    click.echo(printable(f"{last.run.id}: {_enum_name(last.run, 'state')}"))


@_command(
    "fetch",
    _ID,
    GroupedOption(
        "--out", help="Save result.json, report.html and run.log in this folder.", **_FOLDER
    ),
    GroupedOption("--log", is_flag=True, help="Print the run's log instead of its result."),
    GroupedOption("--json", is_flag=True, hidden=True, expose_value=False),  # JSON is the default
)
def fetch(client: "Client", run_id: str, out: Path | None, log: bool) -> None:
    """Print a run's result.json, or save its files."""
    if out and log:
        raise click.UsageError("give --out or --log, not both")
    if out:
        _save(client, run_id, out)
    elif log:
        click.echo(printable_lines(client.fetch(run_id, "log").decode(errors="replace")))
    else:
        click.echo(client.fetch(run_id), nl=False)


@_command("health")
def health(client: "Client") -> None:
    """Exit with 0 if the service is accepting requests. This needs no token."""
    if not client.serving():
        raise RunFailed("the service is stopping")
    click.echo("serving")


def _follow(client: "Client", run_id: str) -> "Run":
    state = ""
    for update in client.watch(run_id):
        run = update.run
        if state != _enum_name(run, "state") == "queued":
            click.echo("Waiting in the queue", err=True)
        state = _enum_name(run, "state")
        for message in update.messages:
            click.echo(printable(message), err=True)
    return run


def _require_success(run: "Run") -> None:
    if _enum_name(run, "state") == "cancelled":
        raise RunFailed(f"run {run.id} was cancelled")
    if _enum_name(run, "state") != "complete":
        raise (BadInput if run.bad_input else RunFailed)(f"run {run.id} failed: {run.error}")


def _save(client: "Client", run_id: str, out: Path) -> None:
    from rollbench.results import atomic, store
    from rollbench.results.folder import LOG, REPORT, RunFolder
    from rollbench.results.timeline import TRACE_FILE
    from rollbench.results.tune import BEST_FILE

    files = {store.FILE_NAME: client.fetch(run_id)}
    others = {"report": REPORT, "log": LOG, "best": BEST_FILE, "trace": TRACE_FILE}
    for artifact, name in others.items():
        with suppress(BadInput):  # a run under way has no report yet
            files[name] = client.fetch(run_id, artifact)
    started_at = RunResult.model_validate_json(files[store.FILE_NAME]).started_at
    folder = RunFolder(out, resume=True)
    if folder.earlier and folder.earlier.started_at != started_at:
        raise BadInput(f"{out / store.FILE_NAME} is another run's result: choose another --out")
    with folder.claimed("fetch", started_at), folder.writing() as place:
        for name, content in files.items():
            atomic.write_bytes(place / name, content)
    click.echo(printable(f"Saved {', '.join(files)} in {place}"), err=True)


def _print_run(run: "Run") -> None:
    click.echo(printable(f"{run.id}: {_enum_name(run, 'state')}, {run.settings.env}"))
    rows = [_point_row(str(point.actors), point) for point in run.points]
    rows += [_point_row("one process", point) for point in run.baselines]
    rows += [_point_row(f"{point.actors}, final", point) for point in run.finalists]
    if rows:
        heads = ("actors", "envs each", "samples/s", "repeats", "bottleneck", "status", "variant")
        width = len(heads) - (not any(row[-1] for row in rows))
        _print_table(heads[:width], [row[:width] for row in rows])
    if run.HasField("recommendation"):
        best = run.recommendation
        sizes = {"actors": best.actors, "envs_per_actor": best.envs_per_actor}
        click.echo(printable(f"Recommended: {typed(sizes | _overrides(best))}"))


def _overrides(point: "Point | Recommendation") -> dict[str, Any]:
    return {name: json.loads(point.overrides[name]) for name in sorted(point.overrides)}


def _point_row(actors: str, point: "Point") -> tuple[str, ...]:
    rate = point.samples_per_second
    return (
        actors,
        str(point.envs_per_actor),
        figure(rate.median) if point.HasField("samples_per_second") else "-",
        str(rate.repeats),
        _enum_name(point, "bottleneck") if point.bottleneck else "-",
        _enum_name(point, "status") + ", oversubscribed" * point.oversubscribed,
        variant(_overrides(point)),
    )


def _print_table(heads: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Print aligned columns without borders or line wrapping, so that scripts can parse them."""
    table = [list(map(printable, row)) for row in (heads, *rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for row in table:
        click.echo("  ".join(map(str.ljust, row, widths)).rstrip())


def _enum_name(message: "Run | Point", field: str) -> str:
    """Return the value of a protobuf enum field as a lower-case word, such as "queued"."""
    from rollbench.server.wire import word

    enum = message.DESCRIPTOR.fields_by_name[field].enum_type
    assert enum is not None
    return word(enum, getattr(message, field))


def _document(run: "Run") -> dict[str, Any]:
    from google.protobuf.json_format import MessageToDict

    return MessageToDict(run, preserving_proto_field_name=True)
