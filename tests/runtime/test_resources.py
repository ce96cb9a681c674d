import os
import subprocess
import sys

import pytest

from rollbench.core.linux.cgroups import Cgroup
from rollbench.runtime import resources


def cgroups(tmp_path, membership, files):
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    (tmp_path / "membership").write_text(membership)
    return {"cgroup": Cgroup(tmp_path, tmp_path / "membership")}


V1 = {"cpu,cpuacct/cpu.cfs_period_us": "100000"}


@pytest.mark.parametrize(
    ("membership", "files", "environ", "expected"),
    [
        ("0::/a/b", {"a/b/cpu.max": "max 100000"}, {}, 64),
        ("0::/a/b", {"a/b/cpu.max": "800000 100000", "a/cpu.max": "150000 100000"}, {}, 1.5),
        ("3:cpu,cpuacct:/pod", V1 | {"cpu,cpuacct/cpu.cfs_quota_us": "400000"}, {}, 4),
        ("3:cpu,cpuacct:/", V1 | {"cpu,cpuacct/cpu.cfs_quota_us": "-1"}, {}, 64),
        ("0::/", {"cpu.max": "800000 100000"}, {"SLURM_CPUS_PER_TASK": "3"}, 3),
    ],
)
def test_usable_cores_are_the_least_of_the_limits(
    membership, files, environ, expected, tmp_path, monkeypatch
):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(64)))
    assert resources.usable_cores(environ, **cgroups(tmp_path, membership, files)) == expected


def test_a_process_pinned_to_one_core_has_one():
    code = (
        "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]);"
        "from rollbench.runtime.resources import usable_cores; print(usable_cores())"
    )
    assert float(subprocess.check_output([sys.executable, "-c", code])) == 1


def test_a_cgroups_memory_limit_counts(tmp_path):
    assert resources.memory_limit(**cgroups(tmp_path, "0::/a", {"a/memory.max": "4096"})) == 4096


@pytest.mark.parametrize(
    "environ",
    [{"SLURM_MEM_PER_NODE": "6"}, {"SLURM_MEM_PER_CPU": "2", "SLURM_CPUS_ON_NODE": "3"}],
)
def test_a_slurm_jobs_memory_counts_even_if_nothing_enforces_it(environ):
    assert resources.memory_limit(environ) == 6 * 2**20


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/a", {"a/cpu.max": "50000 100000", "a/cpu.stat": "usage_usec 2500000\nuser_usec 1"}),
        (
            "3:cpu:/a",
            {"cpu/a/cpu.cfs_quota_us": "50000", "cpu/a/cpu.cfs_period_us": "100000"}
            | {"cpuacct/a/cpuacct.usage": "2500000000", "cpuacct/cpuacct.usage": "9"},
        ),
    ],
)
def test_under_a_quota_cpu_use_is_that_of_its_cgroup(membership, files, tmp_path):
    assert resources.read_cpu(0.5, **cgroups(tmp_path, membership, files)).busy == 2.5


@pytest.mark.parametrize(("cpus", "threads"), [({0, 1, 2, 3}, 2), ({0, 1}, 1), ({0, 2}, 2)])
def test_hyperthreads_are_counted_among_the_cpus_that_we_have(cpus, threads, tmp_path, monkeypatch):
    siblings = {f"cpu{n}/topology/thread_siblings_list": f"{n % 2},{n % 2 + 2}" for n in range(4)}
    cgroups(tmp_path, "", siblings)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: cpus)
    assert resources.describe_host("here", tmp_path).threads_per_core == threads


def test_hosts_are_one_machine_by_their_kernel_and_not_their_address(tmp_path):
    (other := tmp_path / "boot_id").write_text("another kernel")
    one, two = resources.describe_host("10.0.0.1"), resources.describe_host("10.0.0.2")
    assert one.machine == two.machine != resources.describe_host(one.address, boot_id=other).machine
