"""Connects to Ray: one of our own, which stays on loopback, or a cluster that is running.

Some switches are patched, since Ray offers no argument for them or reads them only on import.
"""

import logging
import math
import os
import secrets
import signal
import site
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import ray
from ray._private import ray_constants
from ray._private import utils as ray_utils
from ray._private import worker as ray_worker
from ray._private.node import Node
from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

from rollbench.core.errors import BadInput, RunFailed
from rollbench.runtime.on_ray.process import ONE_THREAD, Variables, set_variables
from rollbench.runtime.on_ray.protocol import MESSAGE_BYTES
from rollbench.runtime.on_ray.remains import RAY_FOLDER, ray_folder


@contextmanager
def embedded_ray(cores: float, gpus: int) -> Iterator[Variables]:
    """Yields the variables that a worker must put back before it runs the user's code."""
    with _connection() as stack:
        folder = stack.enter_context(ray_folder())
        # Without this file in HOME, a head asks three clouds' metadata addresses where it is.
        (folder / "ray_bootstrap_config.yaml").write_text("{}")
        private = {
            "HOME": str(folder),
            "PYTHONUSERBASE": site.getuserbase(),  # which would otherwise move with HOME
            "RAY_JOB_CONFIG_JSON_ENV_VAR": None,  # a Ray job's names files that only its Ray has
        }
        real = {name: os.environ.get(name) for name in private}
        # Without the second, Ray's agents would overwrite their variables with their titles.
        private |= {RAY_FOLDER: str(folder), "SPT_NOENV": "1"}
        shared = ONE_THREAD | {
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "disabled",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # means loopback, on Linux too
            "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # or `uv run` reinstalls for every worker
            # Task events and metrics cost CPU time on every call, and nothing here reads them.
            "RAY_task_events_report_interval_ms": "0",
            "RAY_enable_metrics_collection": "0",
            # Ray would keep spent rollouts and batches for up to a second: hundreds of MB.
            "RAY_free_objects_period_milliseconds": "0",
            "RAY_max_direct_call_object_size": str(MESSAGE_BYTES),
        }
        stack.enter_context(_variables(shared))
        stack.enter_context(
            patch.multiple(
                ray_constants, ENABLE_RAY_CLUSTER=False, RAY_ENABLE_UV_RUN_RUNTIME_ENV=False
            )
        )
        AuthenticationTokenLoader.instance().reset_cache()
        stack.callback(AuthenticationTokenLoader.instance().reset_cache)
        stack.callback(ray.shutdown, wait_for_processes=True)
        # Where ray[default] is installed, Ray would load its dashboard's agents and open their
        # ports, even with the dashboard off. They stay off if their packages seem to be missing.
        minimal = patch.multiple(ray_utils, get_dashboard_dependency_error=ImportError)
        # Each of these would be one more Python to start, for work that is of no use here.
        unused = patch.multiple(
            Node, start_monitor=_nothing, start_api_server=_nothing, start_log_monitor=_nothing
        )
        with _variables(private), minimal, unused, _keeping_sigterm():
            _start(math.ceil(cores), gpus, str(folder))
        yield real


@contextmanager
def attached_ray(address: str) -> Iterator[Variables]:
    """Joins a running cluster, from one of its nodes, and leaves it running.

    A connection that the caller has made already is used as it is, and stays open.
    """
    if ray.is_initialized():
        _check_connected_to(address)
        yield {}
        return
    with _connection() as stack:
        stack.enter_context(patch.multiple(ray_constants, RAY_ENABLE_UV_RUN_RUNTIME_ENV=False))
        stack.callback(ray.shutdown)
        _check_reachable(address)
        try:
            with _keeping_sigterm():
                ray.init(address=address, log_to_driver=False, logging_level=logging.ERROR)
        except Exception as error:
            raise RunFailed(f"cannot attach to the Ray cluster at {address}: {error}") from error
        yield {}


def _start(cpus: int, gpus: int, folder: str) -> None:
    # Ray gives up if its agents take 15 s to load, as they can from a cold disk on a busy machine.
    for last_try in (False, True):
        try:
            ray.init(
                address="local",
                num_cpus=cpus,
                num_gpus=gpus,
                include_dashboard=False,
                log_to_driver=False,
                logging_level=logging.ERROR,
                _temp_dir=folder,
            )
            return
        except Exception as error:
            if last_try:
                raise RunFailed(f"Ray did not start: {error}") from error
            ray.shutdown(wait_for_processes=True)


def _nothing(*arguments: object, **options: object) -> None:
    pass


def _check_connected_to(address: str) -> None:
    connected = ray.get_runtime_context().gcs_address
    if address not in ("auto", connected):
        raise BadInput(
            f"this process is connected to the Ray at {connected}, not {address}: "
            "leave the address out, or call ray.shutdown() first"
        )


def _check_reachable(address: str) -> None:
    """Ray itself would retry a wrong address for many minutes."""
    if address == "auto":
        return
    host, _, port = address.rpartition(":")
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
    except (OSError, OverflowError) as error:
        raise RunFailed(f"no Ray cluster answers at {address}: {error}") from None


@contextmanager
def _connection() -> Iterator[ExitStack]:
    if ray.is_initialized():
        raise BadInput("this starts a Ray of its own; call ray.shutdown() first")
    # We explain a dead worker ourselves. Ray would add a page about it, on standard output.
    quiet = patch.multiple(ray_worker, _worker_logs_enabled=False)
    # Ray's native handler would print a C++ trace at SIGTERM. And when Ray removes that handler,
    # it leaves the default action, which would end this process in the middle of a save.
    ours_alone = patch.multiple(ray_constants, RAY_DISABLE_FAILURE_SIGNAL_HANDLER=True)
    with quiet, ours_alone, ExitStack() as stack:
        yield stack


@contextmanager
def _variables(values: Variables) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    set_variables(values)
    try:
        yield
    finally:
        set_variables(before)


@contextmanager
def _keeping_sigterm() -> Iterator[None]:
    """`ray.init` replaces the caller's SIGTERM handler with one that exits. This undoes both."""
    handler = signal.getsignal(signal.SIGTERM)
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        yield
        return
    try:
        try:
            yield
        finally:
            signal.signal(signal.SIGTERM, handler)
    except SystemExit:
        handler(signal.SIGTERM, None)
        raise
