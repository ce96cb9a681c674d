"""Asks the kernel which CPUs this process may use, and how long its threads wait for one."""

import hashlib
import os
import resource
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

from rollbench.core.linux import IS_LINUX

CPUS = Path("/sys/devices/system/cpu")
BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
_OWN_STATISTICS = "/proc/thread-self/schedstat"

COUNTS_QUEUEING = IS_LINUX and Path(_OWN_STATISTICS).exists()
"""Whether the kernel says how long a thread has waited for a core. Some sandboxes do not."""


def allowed_cpus() -> list[int]:
    """List the CPUs that this thread may run on. Elsewhere, those are all of them."""
    return sorted(os.sched_getaffinity(0) if IS_LINUX else range(os.cpu_count() or 1))


def pin_thread(cpus: Iterable[int]) -> None:
    """Keep this thread on these CPUs. Elsewhere, do nothing."""
    if IS_LINUX:
        os.sched_setaffinity(0, cpus)


def current_cpu() -> int:
    """Return the CPU that this process is on, for `pin_thread`. Elsewhere, return the first."""
    return psutil.Process().cpu_num() if IS_LINUX else 0


def cpu_model() -> str | None:
    if IS_LINUX:
        with suppress(OSError):
            for line in Path("/proc/cpuinfo").read_text().splitlines():
                if line.startswith("model name"):
                    return line.partition(":")[2].strip()
    return None


def machine_id(boot_id: Path = BOOT_ID) -> str | None:
    """Return an id that is equal in containers that share a kernel and CPUs, if there is one."""
    if IS_LINUX:
        with suppress(OSError):
            identity = f"{boot_id.read_text()}{allowed_cpus()}"
            return hashlib.sha256(identity.encode()).hexdigest()[:12]
    return None


def physical_cores(system: Path = CPUS) -> int:
    """Count the cores behind the allowed CPUs, of which some may be hyperthreads."""
    cpus = allowed_cpus()
    if not IS_LINUX:
        return psutil.cpu_count(logical=False) or len(cpus)
    with suppress(OSError):
        siblings = (system / f"cpu{cpu}/topology/thread_siblings_list" for cpu in cpus)
        return len({file.read_text() for file in siblings})
    return len(cpus)


def idle_seconds() -> list[float]:
    """Return how long each CPU has been idle. Linux counts waiting for a disk apart from that."""
    times = psutil.cpu_times(percpu=True)
    return [cpu.idle + (cpu.iowait if IS_LINUX else 0.0) for cpu in times]


def uptime() -> float:
    """Read a monotonic clock that keeps counting while the machine sleeps."""
    return time.clock_gettime(time.CLOCK_BOOTTIME if IS_LINUX else time.CLOCK_MONOTONIC)


def thread_cpu_seconds(thread: int) -> float:
    """Return the CPU time of the thread with this `ident`. Elsewhere, that of the process."""
    return (
        time.clock_gettime(time.pthread_getcpuclockid(thread)) if IS_LINUX else time.process_time()
    )


def thread_wakeups() -> int:
    """Count the times that this thread has blocked. Elsewhere, and in some sandboxes, it is 0."""
    return resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw if IS_LINUX else 0


def starved_seconds() -> float:
    """Return how long this thread has waited for a core, or 0 unless `COUNTS_QUEUEING`."""
    if not COUNTS_QUEUEING:
        return 0.0
    try:
        descriptor = os.open(_OWN_STATISTICS, os.O_RDONLY)  # `open` takes three times as long.
    except OSError:  # The process has no descriptors left.
        return 0.0
    try:
        return read_starved_seconds(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def thread_statistics(native_ids: Iterable[int | None]) -> Iterator[list[int]]:
    """Open these threads' files for `read_starved_seconds`, if there are any."""
    descriptors: list[int] = []
    with ExitStack() as stack:
        for thread in native_ids if COUNTS_QUEUEING else ():
            with suppress(OSError):
                descriptors.append(os.open(f"/proc/self/task/{thread}/schedstat", os.O_RDONLY))
                stack.callback(os.close, descriptors[-1])
        yield descriptors


def read_starved_seconds(statistics: int) -> float:
    return int(os.pread(statistics, 128, 0).split()[1]) / 1e9
