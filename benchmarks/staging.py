"""Runs a workload with what it needs: a simulator server, test hosts or a CPU quota."""

import json
import math
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import cycle, product
from pathlib import Path

from benchmarks.real_workloads import Workload
from benchmarks.workloads import Options
from rollbench import bench
from rollbench.bench import load
from rollbench.results.sweep import SweepResult
from rollbench.results.training import TrainResult
from tests.deploy.hosts import Host, private_network
from tests.deploy.quiet import quiet_variables

RUNS = Path(os.environ.get("BENCHMARK_RUNS") or f"runs/benchmarks-{time.strftime('%Y%m%d-%H%M%S')}")
"""Where the results go. Name an earlier run's folder to use the sweeps that it finished."""

_CLI = [sys.executable, "-m", "rollbench.cli"]
_SWEEP = [*_CLI, "sweep"]
# This is Docker's CPU quota period. A much shorter one makes the same work use more CPU time.
_PERIOD_US = 100_000
_CGROUPS = Path("/sys/fs/cgroup")


def sweep(
    name: str, workload: Workload, cores: float | None = None, here: bool = False, **options
) -> SweepResult:
    """Sweep a workload and return the result.

    With `here`, the sweep runs in this process, and so uses the Ray that `rig.shared` has started,
    if any.
    """
    out = RUNS.absolute() / name
    if (out / "result.json").exists() and (result := load(out)).status == "complete":
        return result
    shutil.rmtree(out, ignore_errors=True)
    with staged(workload) as settings, ExitStack() as stack:
        settings |= options
        if workload.link:
            _sweep_over_link(json.dumps(settings), out, *workload.link)
        elif here:
            bench.sweep(**settings, out=out)
        else:
            config = Path(stack.enter_context(tempfile.TemporaryDirectory()), "config")
            config.write_text(json.dumps(settings))
            prefix = stack.enter_context(_limited(cores)) if cores else []
            command = [*prefix, *_SWEEP, f"--config={config}", f"--out={out}"]
            done = subprocess.run(command, capture_output=True, text=True)
            assert done.returncode == 0, done.stdout + done.stderr
    return load(out)


@contextmanager
def staged(workload: Workload) -> Iterator[Options]:
    """Start the workload's simulator server, if it has one, and yield the workload's settings."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        if workload.server:
            stack.enter_context(_server(folder, *workload.server))
        yield workload.settings(folder)


@contextmanager
def _server(folder: Path, habit: str, ms: float) -> Iterator[None]:
    script = Path(__file__).with_name("simulator_server.py")
    command = [sys.executable, script, folder / "socket", habit, str(ms)]
    with subprocess.Popen(command, start_new_session=True) as server:
        try:
            while not (folder / "socket").exists() and server.poll() is None:
                time.sleep(0.01)
            yield
        finally:
            os.killpg(server.pid, signal.SIGKILL)


@contextmanager
def _limited(cores: float) -> Iterator[list[str]]:
    """Yield a command prefix that limits CPU: whole cores by affinity, a fraction by a quota."""
    if cores >= 1:
        yield ["taskset", "--cpu-list", ",".join(map(str, range(int(cores))))]
        return
    with _quota(cores) as groups:
        join = "".join(f"echo $$ >{group}/cgroup.procs; " for group in groups)
        yield ["sh", "-ec", f'{join}exec "$@"', "sh"]


@contextmanager
def _quota(cores: float) -> Iterator[list[Path]]:
    """Create cgroups with a CPU quota, and yield them for a process to join.

    Their processes must have ended before the block exits.
    """
    name, quota = f"rollbench-{uuid.uuid4().hex}", int(cores * _PERIOD_US)
    v1 = (_CGROUPS / "cpu").is_dir()
    parents = [_CGROUPS / "cpu", _CGROUPS / "cpuacct"] if v1 else [_CGROUPS]
    groups = list({(parent / name).resolve() for parent in parents})
    for group in groups:
        group.mkdir()
    files = {"cpu.cfs_period_us": _PERIOD_US, "cpu.cfs_quota_us": quota}
    try:
        for file, text in (files if v1 else {"cpu.max": f"{quota} {_PERIOD_US}"}).items():
            (parents[0] / name / file).write_text(str(text))
        yield groups
    finally:
        for group in groups:
            group.rmdir()


def train_on_hosts(settings: Options, hosts: list[tuple[float, int]]) -> TrainResult:
    """Train on test hosts, each with a CPU quota and a number of Ray CPUs.

    The learner runs on the first host. Each host is pinned to as few CPUs as its quota needs, so
    that it is not throttled for using several at once.
    """
    with ExitStack() as stack:
        quotas = [stack.enter_context(_quota(cores)) for cores, _ in hosts]
        network = stack.enter_context(private_network())
        started = [network.add(f"host{index}") for index in range(len(hosts))]
        variables = _start_ray(started, [cpus for _, cpus in hosts])
        cpus = cycle(sorted(os.sched_getaffinity(0)))
        own = [",".join(str(next(cpus)) for _ in range(math.ceil(cores))) for cores, _ in hosts]
        for host, groups, pinned in zip(started, quotas, own, strict=True):
            for pid, group in product(host.pids(), groups):
                subprocess.run(["taskset", "-acp", pinned, str(pid)], capture_output=True)
                with suppress(ProcessLookupError):
                    (group / "cgroup.procs").write_text(str(pid))
        join = "".join(f"echo $$ >{group}/cgroup.procs; " for group in quotas[0])
        config, out = network.shared / "config", network.shared / "out"
        config.write_text(json.dumps(settings))
        command = ["taskset", "--cpu-list", own[0], *_CLI, "train", "--address=auto"]
        command += [f"--config={config}", f"--out={out}"]
        started[0].run("sh", "-ec", f'{join}exec "$@"', "sh", *command, variables=variables)
        return load(out)


def _start_ray(hosts: list[Host], cpus: list[int]) -> dict[str, str]:
    """Start Ray with the first host as head, and return the environment for a command there."""
    variables = {  # These match deploy/ray/node/environment.sh.
        "RAY_task_events_report_interval_ms": "0",
        "RAY_enable_metrics_collection": "0",
        "RAY_max_direct_call_object_size": "1048576",
        "PYTHONPATH": os.environ.get("PYTHONPATH", ""),
    }
    for host in hosts:
        variables |= quiet_variables(host)
    for host, count in zip(hosts, cpus, strict=True):
        options = ["--head", "--include-dashboard=false", "--disable-usage-stats"]
        options = options if host is hosts[0] else [f"--address={hosts[0].name}:6379"]
        options += [f"--node-ip-address={host.address}", "--object-store-memory=200000000"]
        host.run("ray", "start", f"--num-cpus={count}", *options, variables=variables)
    return variables


def _sweep_over_link(settings: str, out: Path, ms: float, bytes_per_second: int) -> None:
    """Sweep over a slow network link, with the learner on one test host and actors on another."""
    with private_network() as network:
        head, worker = network.add("head"), network.add("worker")
        network.slow_down(worker, ms, bytes_per_second)
        variables = _start_ray([head, worker], [1, 64])
        config, result = network.shared / "config", network.shared / "out"
        config.write_text(settings)
        options = [f"--config={config}", f"--out={result}", "--address=auto"]
        head.run(*_SWEEP, *options, variables=variables)
        shutil.copytree(result, out)
