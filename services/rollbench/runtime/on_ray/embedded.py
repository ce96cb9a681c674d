"""Starts a Ray of our own that listens on loopback only and sends nothing off the machine."""

import logging
import math
import os
import secrets
import signal
import site
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

import ray
from ray._private import ray_constants
from ray._raylet import AuthenticationTokenLoader

from rollbench.core.errors import BadInput, RunFailed

_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)
_LONGEST_TEMP_PATH = 24  # Ray's sockets go under it, and a socket's path is limited to 107 bytes


@contextmanager
def embedded_ray(cores: float, gpus: int) -> Iterator[dict[str, str | None]]:
    """Yields the variables that a worker must put back before it runs the user's code."""
    if ray.is_initialized():
        raise BadInput("rollbench starts a Ray of its own; call ray.shutdown() first")
    short = len(tempfile.gettempdir()) <= _LONGEST_TEMP_PATH
    with ExitStack() as stack:
        folder = stack.enter_context(
            tempfile.TemporaryDirectory(
                prefix="rb", dir=None if short else "/tmp", ignore_cleanup_errors=True
            )
        )
        # Without this file in HOME, a head asks three clouds' metadata addresses where it is.
        Path(folder, "ray_bootstrap_config.yaml").write_text("{}")
        private = {
            "HOME": folder,
            "PYTHONUSERBASE": site.getuserbase(),  # which would otherwise move with HOME
        }
        real = {name: os.environ.get(name) for name in private}
        shared = dict.fromkeys(_THREAD_VARIABLES, "1") | {
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "disabled",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # means loopback, on Linux too
            "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # or `uv run` reinstalls for every worker
            # Task events and metrics cost CPU time on every call, and nothing here reads them.
            "RAY_task_events_report_interval_ms": "0",
            "RAY_enable_metrics_collection": "0",
        }
        stack.enter_context(_variables(shared))
        stack.enter_context(_without_clusters_or_uv())
        AuthenticationTokenLoader.instance().reset_cache()
        stack.callback(AuthenticationTokenLoader.instance().reset_cache)
        stack.callback(ray.shutdown, wait_for_processes=True)
        with _variables(private), _keeping_sigterm():
            try:
                ray.init(
                    address="local",
                    num_cpus=math.ceil(cores),
                    num_gpus=gpus,
                    include_dashboard=False,
                    log_to_driver=False,
                    logging_level=logging.ERROR,
                    _temp_dir=folder,
                )
            except Exception as error:
                raise RunFailed(f"Ray did not start: {error}") from error
        yield real


def set_variables(values: Mapping[str, str | None]) -> None:
    for name, value in values.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


@contextmanager
def _variables(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    set_variables(values)
    try:
        yield
    finally:
        set_variables(before)


@contextmanager
def _without_clusters_or_uv() -> Iterator[None]:
    """Ray read these two variables when it was imported, perhaps long ago, by the caller."""
    before = ray_constants.ENABLE_RAY_CLUSTER, ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV
    ray_constants.ENABLE_RAY_CLUSTER = ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV = False
    try:
        yield
    finally:
        ray_constants.ENABLE_RAY_CLUSTER, ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV = before


@contextmanager
def _keeping_sigterm() -> Iterator[None]:
    """`ray.init` would replace the caller's handler."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if callable(handler) and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)
