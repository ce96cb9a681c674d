"""Reads how many cores and how much memory this host lets us use, and how much is in use."""

import os
import time
from collections.abc import Mapping
from pathlib import Path

import psutil

from rollbench.core.data.messages import CpuReading, Host
from rollbench.core.linux import scheduler
from rollbench.core.linux.cgroups import OUR_CGROUP, Cgroup


def usable_cores(environ: Mapping[str, str] = os.environ, cgroup: Cgroup = OUR_CGROUP) -> float:
    """Return the usable cores: the least of CPU affinity, cgroup quota and Slurm allocation."""
    limits = [len(scheduler.allowed_cpus()), *cgroup.cpu_quotas().values()]
    if slurm := _count(environ, "SLURM_CPUS_PER_TASK") or _count(environ, "SLURM_CPUS_ON_NODE"):
        limits.append(slurm)
    return float(min(limits))


def describe_host(
    address: str, system: Path = scheduler.CPUS, boot_id: Path = scheduler.BOOT_ID
) -> Host:
    """Describe this host's CPUs. Containers that share a kernel and CPUs get the same `machine`."""
    cpus, cores = len(scheduler.allowed_cpus()), scheduler.physical_cores(system)
    return Host(address, usable_cores(), scheduler.machine_id(boot_id), cpus, cpus / cores)


def memory_limit(environ: Mapping[str, str] = os.environ, cgroup: Cgroup = OUR_CGROUP) -> int:
    """Return the usable bytes: the least of the memory, cgroup limit and Slurm allocation."""
    limits = [psutil.virtual_memory().total, *cgroup.memory_limits()]
    by_cpu = _count(environ, "SLURM_MEM_PER_CPU") * _count(environ, "SLURM_CPUS_ON_NODE")
    if mebibytes := _count(environ, "SLURM_MEM_PER_NODE") or by_cpu:
        limits.append(mebibytes * 2**20)
    return min(limits)


def read_cpu(cores: float, cgroup: Cgroup = OUR_CGROUP) -> CpuReading:
    """Read the CPU time that all programs, an env's server included, have used on our cores."""
    now, ours = time.monotonic(), scheduler.allowed_cpus()
    if cores >= len(ours):
        idle = scheduler.idle_seconds()
        # The kernel times idleness exactly, and samples the rest, which misses short bursts.
        return CpuReading(now, sum(now - idle[cpu] for cpu in ours if cpu < len(idle)))
    # Under a quota the CPUs are not ours alone, and what counts is the use of the quota.
    for folder, quota in cgroup.cpu_quotas().items():
        if quota == cores and (seconds := cgroup.cpu_seconds(folder)) is not None:
            return CpuReading(now, seconds)
    return CpuReading(now, 0.0)


def private_memory() -> int:
    """Return the bytes of memory that ending this process would free."""
    return int(psutil.Process().memory_full_info().uss)


def _count(environ: Mapping[str, str], name: str) -> int:
    """Return the whole number in an environment variable, or 0 if it has none."""
    value = environ.get(name, "")
    return int(value) if value.isdecimal() else 0
