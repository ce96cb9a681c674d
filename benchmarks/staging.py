"""Runs a workload's sweep as a command, with its server, its hosts or its share of the cores."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from benchmarks.real_workloads import Workload
from benchmarks.workloads import Options
from rollbench import bench
from rollbench.bench import load
from rollbench.results.sweep import SweepResult
from tests.deploy.hosts import private_network
from tests.deploy.quiet import quiet_variables

RUNS = Path(os.environ.get("BENCHMARK_RUNS") or f"runs/benchmarks-{time.strftime('%Y%m%d-%H%M%S')}")
"""Where the results go. Name an earlier run's folder to use the sweeps that it finished."""

_SWEEP = [sys.executable, "-m", "rollbench.cli", "sweep"]
_CGROUPS = Path("/sys/fs/cgroup")


def sweep(
    name: str, workload: Workload, cores: float | None = None, here: bool = False, **options
) -> SweepResult:
    """`here` runs it in this process, and so on any Ray that `rig.shared` has started."""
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
    """The workload's settings, while its server runs."""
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
    """The start of a command that gets whole cores by affinity, or part of one by a quota."""
    if cores >= 1:
        yield ["taskset", "--cpu-list", ",".join(map(str, range(int(cores))))]
        return
    name, quota = f"rollbench-{os.getpid()}", str(int(cores * 100_000))
    v1 = (_CGROUPS / "cpu").is_dir()
    parents = [_CGROUPS / "cpu", _CGROUPS / "cpuacct"] if v1 else [_CGROUPS]
    groups = list({(parent / name).resolve() for parent in parents})
    for group in groups:
        group.mkdir()
    try:
        (parents[0] / name / ("cpu.cfs_quota_us" if v1 else "cpu.max")).write_text(quota)
        join = "".join(f"echo $$ >{group}/cgroup.procs; " for group in groups)
        yield ["sh", "-ec", f'{join}exec "$@"', "sh"]
    finally:
        for group in groups:
            group.rmdir()


def _sweep_over_link(settings: str, out: Path, ms: float, bytes_per_second: int) -> None:
    """The learner on one test host, and all actors on another."""
    with private_network() as network:
        head, worker = network.add("head"), network.add("worker")
        network.slow_down(worker, ms, bytes_per_second)
        variables = quiet_variables(worker) | quiet_variables(head)
        variables |= {  # as deploy/ray/node/environment.sh sets them
            "RAY_task_events_report_interval_ms": "0",
            "RAY_enable_metrics_collection": "0",
            "RAY_max_direct_call_object_size": "1048576",
            "PYTHONPATH": os.environ.get("PYTHONPATH", ""),
        }
        for host, options in (
            (
                head,
                ["--head", "--num-cpus=1", "--include-dashboard=false", "--disable-usage-stats"],
            ),
            (worker, ["--address=head:6379", "--num-cpus=64"]),
        ):
            options += [f"--node-ip-address={host.address}", "--object-store-memory=200000000"]
            host.run("ray", "start", *options, variables=variables)
        config, result = network.shared / "config", network.shared / "out"
        config.write_text(settings)
        options = [f"--config={config}", f"--out={result}", "--address=auto"]
        head.run(*_SWEEP, *options, variables=variables)
        shutil.copytree(result, out)
