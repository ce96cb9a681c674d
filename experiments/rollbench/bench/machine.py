"""Describes this machine, so that a comparison can tell if two results had the same hardware."""

import platform
import subprocess
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from rollbench.core.linux.scheduler import cpu_model
from rollbench.core.process.gpus import gpu_names
from rollbench.results.common import Machine
from rollbench.runtime import resources

_PACKAGES = ("rollbench", "torch", "ray", "gymnasium", "numpy", "numba")


def describe() -> Machine:
    """Return this machine's hardware, its library versions and the working folder's git commit."""
    versions = {"python": platform.python_version()}
    for package in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return Machine(
        hostname=platform.node(),
        platform=platform.platform(),
        cpu=cpu_model() or platform.machine(),
        usable_cores=resources.usable_cores(),
        memory_bytes=resources.memory_limit(),
        gpus=gpu_names(),
        versions=versions,
        commit=commit_of(Path.cwd()),
    )


def commit_of(folder: Path) -> str | None:
    """Return the git commit checked out in a folder, or None if git cannot tell.

    The name ends in "-dirty" if the checkout has uncommitted changes.
    """
    with suppress(OSError, subprocess.SubprocessError):
        command = ["git", "describe", "--always", "--dirty", "--exclude=*", "--abbrev=12"]
        return subprocess.check_output(
            command, cwd=folder, text=True, stderr=subprocess.DEVNULL, timeout=5
        ).strip()
    return None
