"""Reads how many cores and how much memory this host lets us use, and how much is in use."""

import hashlib
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import psutil

from rollbench.core.data.messages import CpuReading, Host

_CGROUPS = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")
_SYSTEM = Path("/sys/devices/system/cpu")
_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


def usable_cores(
    environ: Mapping[str, str] = os.environ,
    cgroups: Path = _CGROUPS,
    membership: Path = _MEMBERSHIP,
) -> float:
    """Return the usable cores: the least of CPU affinity, cgroup quota and Slurm allocation."""
    limits = [len(os.sched_getaffinity(0)), *_quotas(cgroups, membership).values()]
    slurm = environ.get("SLURM_CPUS_PER_TASK") or environ.get("SLURM_CPUS_ON_NODE", "")
    if slurm.isdecimal() and int(slurm):
        limits.append(int(slurm))
    return float(min(limits))


def describe_host(address: str, system: Path = _SYSTEM, boot_id: Path = _BOOT_ID) -> Host:
    """Describe this host's CPUs. Containers that share a kernel and CPUs get the same `machine`."""
    cpus, machine = sorted(os.sched_getaffinity(0)), None
    with suppress(OSError):
        machine = hashlib.sha256(f"{boot_id.read_text()}{cpus}".encode()).hexdigest()[:12]
    cores = len(cpus)
    with suppress(OSError):
        siblings = (system / f"cpu{cpu}/topology/thread_siblings_list" for cpu in cpus)
        cores = len({file.read_text() for file in siblings})
    return Host(address, usable_cores(), machine, len(cpus), len(cpus) / cores)


def memory_limit(cgroups: Path = _CGROUPS, membership: Path = _MEMBERSHIP) -> int:
    limits = [psutil.virtual_memory().total]
    for folder in _cgroup_folders("memory", cgroups, membership):
        limits += _numbers(folder / "memory.max") + _numbers(folder / "memory.limit_in_bytes")
    return min(limits)


def read_cpu(cores: float, cgroups: Path = _CGROUPS, membership: Path = _MEMBERSHIP) -> CpuReading:
    """Read the CPU time that all programs, an env's server included, have used on our cores."""
    now, ours = time.monotonic(), os.sched_getaffinity(0)
    if cores >= len(ours):
        times = psutil.cpu_times(percpu=True)
        # The kernel times idleness exactly, and samples the rest, which misses short bursts.
        known = [times[cpu] for cpu in ours if cpu < len(times)]
        return CpuReading(now, sum(now - cpu.idle - cpu.iowait for cpu in known))
    # Under a quota the CPUs are not ours alone, and what counts is the use of the quota.
    for folder, quota in _quotas(cgroups, membership).items():
        if quota == cores:
            v1 = cgroups.joinpath("cpuacct", *folder.relative_to(cgroups).parts[1:])
            if nanoseconds := _numbers(v1 / "cpuacct.usage"):
                return CpuReading(now, nanoseconds[0] / 1e9)
            if (folder / "cpu.max").exists():  # in v2, the first number is usage_usec
                return CpuReading(now, _numbers(folder / "cpu.stat")[0] / 1e6)
    return CpuReading(now, 0.0)


def private_memory() -> int:
    """Return the bytes of memory that ending this process would free."""
    return int(psutil.Process().memory_full_info().uss)


def _quotas(cgroups: Path, membership: Path) -> dict[Path, float]:
    """Return each CPU quota that applies to us, in cores, keyed by the cgroup that sets it."""
    quotas = {}
    for folder in _cgroup_folders("cpu", cgroups, membership):
        v1 = _numbers(folder / "cpu.cfs_quota_us") + _numbers(folder / "cpu.cfs_period_us")
        for pair in (_numbers(folder / "cpu.max"), v1):
            if len(pair) == 2:
                quotas[folder] = pair[0] / pair[1]
    return quotas


def _cgroup_folders(controller: str, cgroups: Path, membership: Path) -> Iterator[Path]:
    """Yield the folders of our cgroup (v1 or v2) and its ancestors, which may all set limits."""
    with suppress(OSError):
        for line in membership.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                ours = Path(path.lstrip("/"))
                yield from (cgroups / controllers / part for part in (ours, *ours.parents))


def _numbers(file: Path) -> list[int]:
    """Read the whole numbers in a file, leaving out "max" and -1, which mean no limit."""
    try:
        return [int(word) for word in file.read_text().split() if word.isdecimal()]
    except OSError:
        return []
