"""A real Slurm cluster on two test hosts, each with two CPUs."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from tests.deploy.hosts import REPOSITORY, SYSTEM_PATH, Network, private_network, until
from tests.needs import program

SCRIPT = REPOSITORY / "deploy/slurm/rollbench.sbatch"
USER = 1234

_CONFIG = """
ClusterName=test
SlurmctldHost=one
SlurmUser=root
AuthInfo=cred_expire=10
StateSaveLocation=/var/slurm
SlurmdSpoolDir=/var/slurmd
SlurmctldLogFile=/var/log/slurmctld.log
SlurmdLogFile=/var/log/slurmd.log
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/affinity
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=sched_interval=2,batch_sched_delay=0
SlurmdParameters=config_overrides
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
NodeName=one,two CPUs=2 RealMemory=8000
PartitionName=usual Nodes=ALL Default=YES PriorityTier=1
PartitionName=urgent Nodes=ALL PriorityTier=2
"""


class Slurm:
    """Jobs run as an ordinary user, in `folder`, which both hosts share."""

    def __init__(self, network: Network) -> None:
        self.hosts = network.add("one"), network.add("two")
        self.folder = network.shared / "home"
        self.folder.mkdir()
        for host in self.hosts:
            # Slurm must not see the real machine's control groups.
            host.run("mount", "-t", "tmpfs", "none", "/sys/fs/cgroup")
            host.run("useradd", f"--uid={USER}", f"--home-dir={self.folder}", "-M", "user")
            host.run("chown", "user", self.folder)
            host.run("chmod", "a+x", "/root")  # Python may be installed there.
            host.path("/etc/slurm/slurm.conf").write_text(_CONFIG)
            host.path("/etc/slurm/cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
            host.run("mkdir", "-p", "/run/munge", "/var/lib/munge", "/var/log/munge", "/var/slurmd")
            host.run("munged", "--force")  # Each host has a copy of this machine's key.
        self.hosts[0].run("slurmctld")
        for host in self.hosts:
            host.run("slurmd")
        until(lambda: self.run("sinfo", "-hNp", "usual", "-o%t").split() == ["idle"] * 2, "idle")

    def run(self, *command: object) -> str:
        variables = {"PATH": f"{sys.prefix}/bin:{SYSTEM_PATH}", "HOME": str(self.folder)}
        return self.hosts[0].run(*command, variables=variables, user=USER, folder=self.folder)

    def submit(self, options: str, command: str) -> str:
        return self.run("sbatch", "--parsable", *options.split(), SCRIPT, *command.split()).strip()

    def fact(self, job: str, name: str) -> str:
        return re.search(rf"\b{name}=(\S+)", self.run("scontrol", "show", "job", job))[1]

    def output(self, job: str) -> str:
        log = self.folder / f"slurm-{job}.out"
        return log.read_text() if log.exists() else ""

    def finish(self, job: str) -> None:
        active = "PENDING", "RUNNING", "COMPLETING"
        until(lambda: self.fact(job, "JobState") not in active, "the job has ended")
        assert self.fact(job, "JobState") == "COMPLETED", self.output(job)

    def leftovers(self) -> list[object]:
        """List Ray's processes and folders on both hosts."""
        names = "raylet", "gcs_server", "rollbench"
        processes = [each for host in self.hosts for name in names for each in host.processes(name)]
        return processes + [
            each for host in self.hosts for each in host.path("/tmp").glob("r[ab]*")
        ]


@contextmanager
def cluster() -> Iterator[Slurm]:
    program("slurmctld")
    with private_network() as network:
        yield Slurm(network)
