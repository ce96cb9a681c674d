"""Reads the limits of this process's control group, v1 or v2. Elsewhere, there are none."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from rollbench.core.linux import IS_LINUX


class Cgroup(NamedTuple):
    root: Path = Path("/sys/fs/cgroup")
    membership: Path = Path("/proc/self/cgroup")

    def cpu_quotas(self) -> dict[Path, float]:
        """Return each CPU quota that applies to us, in cores, keyed by the group that sets it."""
        quotas = {}
        for folder in self._folders("cpu"):
            v1 = _numbers(folder / "cpu.cfs_quota_us") + _numbers(folder / "cpu.cfs_period_us")
            for pair in (_numbers(folder / "cpu.max"), v1):
                if len(pair) == 2:
                    quotas[folder] = pair[0] / pair[1]
        return quotas

    def memory_limits(self) -> list[int]:
        files = "memory.max", "memory.limit_in_bytes"
        return [n for each in self._folders("memory") for f in files for n in _numbers(each / f)]

    def cpu_seconds(self, folder: Path) -> float | None:
        """Return the CPU time that the group in a folder of `cpu_quotas` has used, if it says."""
        v1 = self.root.joinpath("cpuacct", *folder.relative_to(self.root).parts[1:])
        if nanoseconds := _numbers(v1 / "cpuacct.usage"):
            return nanoseconds[0] / 1e9
        if (folder / "cpu.max").exists():  # in v2, the first number is usage_usec
            return _numbers(folder / "cpu.stat")[0] / 1e6
        return None

    def _folders(self, controller: str) -> Iterator[Path]:
        """Yield the folders of our group and its ancestors, which may all set limits."""
        with suppress(OSError):
            for line in self.membership.read_text().splitlines() if IS_LINUX else ():
                _, controllers, path = line.split(":", 2)
                if not controllers or controller in controllers.split(","):
                    ours = Path(path.lstrip("/"))
                    yield from (self.root / controllers / part for part in (ours, *ours.parents))


OUR_CGROUP = Cgroup()


def _numbers(file: Path) -> list[int]:
    """Read the whole numbers in a file, leaving out "max" and -1, which mean no limit."""
    try:
        return [int(word) for word in file.read_text().split() if word.isdecimal()]
    except OSError:
        return []
