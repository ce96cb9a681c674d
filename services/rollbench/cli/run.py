"""The `sweep`, `tune` and `train` commands, which all run training on an env."""

import sys
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rollbench import bench
from rollbench.cli.help import AlgorithmCommand, GroupedOption
from rollbench.cli.options import CONFIG, ENV, settings_options
from rollbench.cli.output import JSON, OUT, prepared_run, show
from rollbench.config.settings import Settings
from rollbench.config.tune_settings import SweepLimits, TuneSettings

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
            help="Run on an existing Ray cluster instead of starting a local Ray. Run the "
            "command on one of the cluster's nodes.",
        ),
        GroupedOption(
            "--resume",
            is_flag=True,
            help="Continue the run that is saved in --out, with the settings that it was "
            "started with.",
        ),
        CONFIG,
        OUT,
        JSON,
    ]


METRICS_PORT = GroupedOption(
    "--metrics-port",
    type=click.IntRange(1, 65535),
    metavar="PORT",
    help="Serve Prometheus metrics at http://127.0.0.1:PORT/metrics while the command runs.",
)
_TENSORBOARD = GroupedOption(
    "--tensorboard",
    is_flag=True,
    help="Write the training curves for TensorBoard, to the folder tensorboard inside --out.",
)


def exporting_to(port: int | None, out: Path) -> "AbstractContextManager[Observer | None]":
    """Return a context that serves the run's Prometheus metrics on `port`, if one is given."""
    if port is None:
        return nullcontext()
    from rollbench.server.exporter import exporting

    return exporting(port, out.resolve().name)


@click.command(
    cls=AlgorithmCommand,
    common=(
        *("actors", "envs_per_actor", "env_kwargs", "wrapper", "vectorization", "algo"),
        *("network", "batch_size", "budget", "repeats", "config", "out"),
    ),
    params=[*_parameters(), *settings_options(model=SweepLimits), METRICS_PORT],
)
def sweep(metrics_port: int | None, as_json: bool, **options: Any) -> None:
    """Measure samples per second across actor counts, and name the bottleneck.

    ENV is a Gymnasium id, module:EnvId, or a class or factory as module:Name or file.py:Name.
    """
    address, resume = options.pop("address"), options.pop("resume")
    with prepared_run("sweep", resume, **options) as (values, out):
        from rollbench.bench.commands.sweep import run_sweep, take_budget

        budget = take_budget(values)
        settings = Settings.parse(values)
        with exporting_to(metrics_port, out) as observer:
            result = run_sweep(
                settings, out, resume=resume, address=address, observer=observer, budget=budget
            )
    show(result, as_json)
    if result.error or any(point.status == "failed" for point in result.points + result.baselines):
        sys.exit(1)


_SWEEP_ONLY = ("vary", "baseline", "quick_seconds", "forecast", "trace")


@click.command(
    cls=AlgorithmCommand,
    common=(
        *("budget", "max_actors", "max_envs", "max_memory", "env_kwargs", "wrapper"),
        *("algo", "network", "batch_size", "config", "out", "resume"),
    ),
    params=[
        *settings_options(model=TuneSettings),
        *(each for each in _parameters() if not str(each.name).startswith(_SWEEP_ONLY)),
    ],
)
def tune(as_json: bool, **options: Any) -> None:
    """Find the fastest way to run an env, and write it to best.yaml.

    tune searches --actors, --envs-per-actor, --vectorization, --step-ready, --rollout-length,
    --learner-threads, --device and --backend. If you give one of these, it keeps your value, or
    chooses from your list.

    ENV is a Gymnasium id, module:EnvId, or a class or factory as module:Name or file.py:Name.
    """
    address, resume = options.pop("address"), options.pop("resume")
    with prepared_run("tune", resume, **options) as (values, out):
        result = bench.tune(out=out, resume=resume, address=address, **values)
    show(result, as_json)


@click.command(
    cls=AlgorithmCommand,
    common=(
        *("max_steps", "target_return", "actors", "envs_per_actor", "env_kwargs", "wrapper"),
        *("algo", "network", "device", "config", "out", "resume"),
    ),
    params=[*_parameters("measuring"), METRICS_PORT, _TENSORBOARD],
)
def train(metrics_port: int | None, tensorboard: bool, as_json: bool, **options: Any) -> None:
    """Train a policy, up to --max-steps or until it reaches --target-return.

    ENV is a Gymnasium id, module:EnvId, or a class or factory as module:Name or file.py:Name.
    """
    address, resume = options.pop("address"), options.pop("resume")
    with prepared_run("train", resume, **options) as (values, out):
        from rollbench.bench.commands.train import run_training

        with exporting_to(metrics_port, out) as observer:
            result = run_training(values, out, resume, address, tensorboard, observer)
    show(result, as_json)
