"""Removes what macOS lacks from every Python process that has this folder on PYTHONPATH."""

import os
import resource
import select
import socket
import sys
import time
from types import SimpleNamespace

import psutil

for owner, names in {
    os: "sched_getaffinity sched_setaffinity memfd_create posix_fallocate pidfd_open eventfd",
    select: "epoll EPOLLIN",
    socket: "SO_PEERCRED MSG_CMSG_CLOEXEC SOCK_SEQPACKET",
    resource: "RUSAGE_THREAD",
    time: "CLOCK_BOOTTIME pthread_getcpuclockid",
    psutil.Process: "cpu_num cpu_affinity memory_maps",
}.items():
    for name in names.split():
        if hasattr(owner, name):  # Conda's builds of Python already lack some of them.
            delattr(owner, name)
sys.modules.pop("selectors", None)  # It has chosen epoll, if psutil imported it.


def is_rollbench(frame):
    while frame and frame.f_globals.get("__name__") == "pathlib":
        frame = frame.f_back
    return frame and frame.f_globals.get("__name__", "").startswith("rollbench.")


def cpu_times(percpu=False, real=psutil.cpu_times):
    if not is_rollbench(sys._getframe(1)):
        return real(percpu)
    return [SimpleNamespace(idle=cpu.idle) for cpu in real(percpu)]


def refuse_kernel_files(event, arguments):
    """Fail if rollbench opens /proc or /sys. Here, psutil and Ray cannot do without them."""
    is_kernel_file = event == "open" and str(arguments[0]).startswith(("/proc", "/sys"))
    if is_kernel_file and is_rollbench(sys._getframe(1)):
        raise AssertionError(f"rollbench opened {arguments[0]}")


psutil.cpu_times = cpu_times
sys.addaudithook(refuse_kernel_files)
