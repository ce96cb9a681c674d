"""Connects the driver to Ray: a private local cluster on loopback, or a running cluster."""

import logging
import math
import os
import secrets
import shutil
import signal
import site
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import psutil

from rollbench.core.errors import BadInput, RunFailed
from rollbench.core.linux import IS_LINUX
from rollbench.core.process.keeping import start_keeper
from rollbench.runtime.on_ray import reaper
from rollbench.runtime.on_ray.import_switches import import_switches
from rollbench.runtime.on_ray.remains import RAY_FOLDER, ray_folder
from rollbench.runtime.on_ray.versions import refuse_other_versions
from rollbench.runtime.resources import memory_limit

with import_switches():
    import ray
    from ray.cluster_utils import Cluster
    from ray.job_config import JobConfig

    from rollbench.runtime.on_ray.process import ONE_THREAD, Variables, set_variables
    from rollbench.runtime.on_ray.protocol import MESSAGE_BYTES

_LOOPBACK = "127.0.0.1"
# `ray.init` would replace "127.0.0.1" with the host's external address, but keeps this spelling.
_LOOPBACK_FOR_DRIVER = f"[::ffff:{_LOOPBACK}]"

# These are the variables of a local cluster's processes, and of the driver while it is connected.
_LOCAL_VARIABLES = ONE_THREAD | {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # selects the loopback address, on Linux too
    # Task events and metrics cost CPU time on every call, and rollbench does not read them.
    "RAY_task_events_report_interval_ms": "0",
    "RAY_enable_metrics_collection": "0",
    # Ray would keep used rollouts and batches for up to a second, which can be hundreds of MB.
    "RAY_free_objects_period_milliseconds": "0",
    "RAY_max_direct_call_object_size": str(MESSAGE_BYTES),
}


@contextmanager
def embedded_ray(cores: float, gpus: int) -> Iterator[Variables]:
    """Start a private Ray cluster on this host, connect to it, and remove it afterwards.

    The cluster listens on loopback only, requires a new token and contacts no other host.
    Yields the environment variables that a worker must restore before it runs the user's code.
    """
    if ray.is_initialized():
        raise BadInput(
            "rollbench needs to start its own local Ray, but this process is already connected "
            "to one; call ray.shutdown() first"
        )
    # Ray gives up if its agents take 15 s to load, as they can from a cold disk on a busy machine.
    for last_try in (False, True):
        with ExitStack() as stack:
            try:
                restored = _start_local_cluster(math.ceil(cores), gpus, stack)
            except Exception as error:
                if last_try:
                    raise RunFailed(f"Ray did not start: {error}") from error
            else:
                yield restored
                return


@contextmanager
def attached_ray(address: str) -> Iterator[Variables]:
    """Join a running cluster from one of its nodes, and leave the cluster running afterwards.

    If the caller is already connected, that connection is used and stays open.
    """
    if ray.is_initialized():
        _check_connected_to(address)
        yield {}
        return
    _check_reachable(address)
    with ExitStack() as stack:
        try:
            _connect(address, stack, JobConfig())
        except Exception as error:
            refuse_other_versions(str(error))
            raise RunFailed(f"cannot attach to the Ray cluster at {address}: {error}") from error
        yield {}


def _start_local_cluster(cpus: int, gpus: int, stack: ExitStack) -> Variables:
    """Start a head node and connect to it, adding the clean-up to `stack`.

    `Cluster` is used because `ray.init` cannot be told to stay on loopback once Ray is imported.
    `Cluster` also makes this process reload its token, both at the start and at shutdown.
    """
    folder = stack.enter_context(ray_folder())
    stack.enter_context(start_keeper(reaper.__name__, folder))
    # Without this file in HOME, a head node queries the metadata addresses of three clouds.
    (folder / "ray_bootstrap_config.yaml").write_text("{}")
    # `Cluster` writes its address into RAY_TMPDIR/ray. By default it would overwrite, and later
    # delete, the address of any cluster that the user has started on this host.
    (folder / "ray").mkdir()
    this_run = {"RAY_TMPDIR": str(folder), "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    stack.enter_context(_variables(_LOCAL_VARIABLES | this_run))

    for_ray_only = {
        "HOME": str(folder),
        "PYTHONUSERBASE": site.getuserbase(),  # would otherwise move with HOME
        "RAY_JOB_CONFIG_JSON_ENV_VAR": None,  # a Ray job sets it to files of another cluster
    }
    restored = {name: os.environ.get(name) for name in for_ray_only}
    # SPT_NOENV stops Ray's agents from overwriting RAY_FOLDER when they set their process titles.
    with _variables(for_ray_only | {RAY_FOLDER: str(folder), "SPT_NOENV": "1"}):
        logging.getLogger("ray").setLevel(logging.ERROR)
        # Ray's own clean-up at exit needs the main thread and takes over SIGTERM. The reaper
        # does that job instead.
        cluster = Cluster(shutdown_at_exit=False)
        stack.callback(cluster.shutdown)
        cluster.add_node(
            node_ip_address=_LOOPBACK,
            num_cpus=cpus,
            num_gpus=gpus,
            object_store_memory=_object_store_bytes(),
            temp_dir=str(folder),
            include_dashboard=False,
            include_log_monitor=False,
            no_monitor=True,  # there is nothing for an autoscaler to do
            dashboard_agent_listen_port=0,  # any free port, so that runs can overlap
        )
        port = cluster.address.rpartition(":")[2]
        _connect(f"{_LOOPBACK_FOR_DRIVER}:{port}", stack, _WithoutRuntimeEnv())
    return restored


class _WithoutRuntimeEnv(JobConfig):
    """A job whose workers run in the driver's own Python environment.

    If the user's script imports Ray under `uv run`, Ray adds a runtime environment that uploads the
    working folder and reinstalls packages for every worker. This job config ignores it.
    """

    def set_runtime_env(self, runtime_env: Any, validate: bool = False) -> None:
        super().set_runtime_env(None)


def _object_store_bytes() -> int:
    """Return the size that `ray.init` would choose, since `Cluster` defaults to only 150 MiB.

    The size is 30% of the available memory. Ray refuses more than 10 GB unless it fits in /dev/shm,
    and more than 2 GiB on a Mac.
    """
    available = min(psutil.virtual_memory().available, memory_limit())
    shared = shutil.disk_usage("/dev/shm").free if IS_LINUX and Path("/dev/shm").is_dir() else 0
    return int(min(0.3 * available, max(10**10, 0.95 * shared) if IS_LINUX else 2**31))


def _connect(address: str, stack: ExitStack, job_config: JobConfig) -> None:
    stack.callback(_disconnect)
    with _keeping_sigterm():
        ray.init(address, job_config=job_config, log_to_driver=False, logging_level=logging.ERROR)


def _disconnect() -> None:
    with _keeping_sigterm():
        ray.shutdown()


def _check_connected_to(address: str) -> None:
    connected = ray.get_runtime_context().gcs_address
    if address not in ("auto", connected):
        raise BadInput(
            f"this process is connected to the Ray at {connected}, not {address}: "
            "leave the address out, or call ray.shutdown() first"
        )


def _check_reachable(address: str) -> None:
    """Fail at once if nothing listens at `address`. Ray would retry for many minutes."""
    if address == "auto":
        return
    host, _, port = address.rpartition(":")
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
    except (OSError, OverflowError) as error:
        raise RunFailed(f"no Ray cluster answers at {address}: {error}") from None


@contextmanager
def _variables(values: Variables) -> Iterator[None]:
    """Set these environment variables for the duration of the block. None unsets a variable."""
    before = {name: os.environ.get(name) for name in values}
    set_variables(values)
    try:
        yield
    finally:
        set_variables(before)


@contextmanager
def _keeping_sigterm() -> Iterator[None]:
    """Restore the caller's SIGTERM handler, which `ray.init` and `ray.shutdown` may replace.

    Ray's handler raises `SystemExit`. If that happens in the block, the caller's handler is run.
    """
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
