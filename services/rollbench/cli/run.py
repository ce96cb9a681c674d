"""The `sweep`, `tune` and `train` commands."""

import sys
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rollbench import bench
from rollbench.cli.options import CONFIG, ENV, GroupedCommand, GroupedOption, settings_options
from rollbench.cli.output import JSON, OUT, begun, show
from rollbench.config.settings import Settings
from rollbench.config.tune_settings import TuneSettings

if TYPE_CHECKING:
    from rollbench.bench.live import Observer


def _parameters(*without: str) -> list[click.Parameter]:
    return [
        ENV,
        *settings_options(without),
        GroupedOption(
            "--address",
            group="scale",
            metavar="auto|HOST:PORT",
            help="Run on this Ray cluster, from one of its nodes, instead of starting a Ray.",
        ),
        GroupedOption(
            "--resume",
            is_flag=True,
            help="Go on with the run in --out, with its settings.",
        ),
        CONFIG,
        OUT,
        JSON,
    ]


METRICS_PORT = GroupedOption(
    "--metrics-port",
    type=click.IntRange(1, 65535),
    metavar="PORT",
    help="Serve Prometheus metrics on loopback while it runs.",
)
_TENSORBOARD = GroupedOption(
    "--tensorboard", is_flag=True, help="Write the diagnostics to the folder tensorboard in --out."
)


def exporting_to(port: int | None, out: Path) -> "AbstractContextManager[Observer | None]":
    if port is None:
        return nullcontext()
    from rollbench.server.exporter import exporting

    return exporting(port, out.resolve().name)


@click.command(cls=GroupedCommand, params=[*_parameters(), METRICS_PORT])
def sweep(metrics_port: int | None, as_json: bool, **options: Any) -> None:
    """Measure samples per second across actor counts.

    ENV is a Gymnasium id, module:EnvId, or a class or factory as module:Name or file.py:Name.
    """
    address, resume = options.pop("address"), options.pop("resume")
    with begun("sweep", resume, **options) as (values, out):
        from rollbench.bench.commands.sweep import run_sweep

        settings = Settings.parse(values)
        with exporting_to(metrics_port, out) as observer:
            result = run_sweep(settings, out, resume=resume, address=address, observer=observer)
    show(result, as_json)
    if result.error or any(point.status == "failed" for point in result.points + result.baselines):
        sys.exit(1)


_FOR_SWEEPS = ("vary", "baseline", "quick_seconds", "forecast", "trace")


@click.command(
    cls=GroupedCommand,
    params=[
        *settings_options(model=TuneSettings),
        *(each for each in _parameters() if not str(each.name).startswith(_FOR_SWEEPS)),
    ],
)
def tune(as_json: bool, **options: Any) -> None:
    """Find the fastest way to run an env, and write it to best.yaml.

    It searches --actors, --envs-per-actor, --vectorization, --step-ready, --rollout-length,
    --learner-threads, --device and --backend. One that you give is held. ENV is as for sweep.
    """
    address, resume = options.pop("address"), options.pop("resume")
    with begun("tune", resume, **options) as (values, out):
        result = bench.tune(out=out, resume=resume, address=address, **values)
    show(result, as_json)


@click.command(cls=GroupedCommand, params=[*_parameters("measuring"), METRICS_PORT, _TENSORBOARD])
def train(metrics_port: int | None, tensorboard: bool, as_json: bool, **options: Any) -> None:
    """Train one configuration, to a step budget or a target return.

    ENV is a Gymnasium id, module:EnvId, or a class or factory as module:Name or file.py:Name.
    """
    address, resume = options.pop("address"), options.pop("resume")
    with begun("train", resume, **options) as (values, out):
        from rollbench.bench.commands.train import run_training

        with exporting_to(metrics_port, out) as observer:
            result = run_training(values, out, resume, address, tensorboard, observer)
    show(result, as_json)
