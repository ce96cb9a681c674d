"""What this host lets us use, and how much of it is in use."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import psutil

_CGROUPS = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")


def usable_cores(
    environ: Mapping[str, str] = os.environ,
    cgroups: Path = _CGROUPS,
    membership: Path = _MEMBERSHIP,
) -> float:
    """The least of CPU affinity, cgroup quota and SLURM allocation."""
    limits: list[float] = [len(_affinity())]
    for folder in _cgroup_folders("cpu", cgroups, membership):
        v1 = _numbers(folder / "cpu.cfs_quota_us") + _numbers(folder / "cpu.cfs_period_us")
        for pair in (_numbers(folder / "cpu.max"), v1):
            if len(pair) == 2:
                limits.append(pair[0] / pair[1])
    slurm = environ.get("SLURM_CPUS_PER_TASK") or environ.get("SLURM_CPUS_ON_NODE", "")
    if slurm.isdecimal() and int(slurm):
        limits.append(int(slurm))
    return float(min(limits))


def memory_limit(cgroups: Path = _CGROUPS, membership: Path = _MEMBERSHIP) -> int:
    limits = [psutil.virtual_memory().total]
    for folder in _cgroup_folders("memory", cgroups, membership):
        limits += _numbers(folder / "memory.max") + _numbers(folder / "memory.limit_in_bytes")
    return min(limits)


def host_cpu_seconds(cores: float) -> float:
    """Busy time so far on our CPUs, whoever used them.

    Zero under a quota, where the CPUs that we may run on are not ours alone.
    """
    ours, times = _affinity(), psutil.cpu_times(percpu=True)
    if cores < len(ours) or max(ours) >= len(times):
        return 0.0
    busy = ("user", "nice", "system", "irq", "softirq", "steal")
    return float(sum(getattr(times[cpu], kind, 0) for cpu in ours for kind in busy))


def private_memory() -> int:
    """The bytes that ending this process would free."""
    return int(psutil.Process().memory_full_info().uss)


def _affinity() -> set[int]:
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))


def _cgroup_folders(controller: str, cgroups: Path, membership: Path) -> Iterator[Path]:
    """Our cgroup and its ancestors, any of which can set a limit, under v2 and v1."""
    with suppress(OSError):
        for line in membership.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                ours = Path(path.lstrip("/"))
                yield from (cgroups / controllers / part for part in (ours, *ours.parents))


def _numbers(file: Path) -> list[int]:
    """The file's whole numbers. "max" and -1, which mean no limit, are left out."""
    try:
        return [int(word) for word in file.read_text().split() if word.isdecimal()]
    except OSError:
        return []
