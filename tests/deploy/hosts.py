"""Test hosts, which are Linux namespaces on a private network that has no route out."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from tests.needs import program, root

REPOSITORY = Path(__file__).resolve().parents[2]
SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
DEADLINE = 600  # Only a failure takes this many seconds, however loaded the machine is.

# Some processors need the first of these for NumPy to compute correctly. The tests set the second,
# so that a host's Ray workers are not starved by the tests beside them.
INHERITED = {
    name: value
    for name, value in os.environ.items()
    if name.startswith(("OPENBLAS_", "RAY_worker_niceness"))
}


def until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + DEADLINE
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.5)


class Job:
    """A command on a test host. Output goes to a file, since daemons would keep a pipe open."""

    def __init__(self, command: list[str], variables: Mapping[str, str], log: Path) -> None:
        self._log = log
        with log.open("wb") as output:
            self.process = subprocess.Popen(
                command, env=variables, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )

    @property
    def output(self) -> str:
        return self._log.read_text(errors="replace")

    @property
    def running(self) -> bool:
        return self.process.poll() is None

    def succeeds(self) -> bool:
        with suppress(subprocess.TimeoutExpired):
            return self.process.wait(DEADLINE) == 0
        raise AssertionError(f"{self.process.args} hangs:\n{self.output}")

    def finish(self) -> str:
        assert self.succeeds(), f"{self.process.args} failed:\n{self.output}"
        return self.output


class Host:
    """A test host with its own network, processes, hostname and root folder.

    Closing the host removes them all. They are also removed if pytest is killed, because the host's
    first process exits when its pipe from pytest closes.
    """

    def __init__(self, name: str, address: str, shared: Path) -> None:
        self.name, self.address = name, address
        self._shared = shared
        self._jobs: list[Job] = []
        visible = dict.fromkeys([sys.base_prefix, sys.prefix, str(REPOSITORY)])
        namespaces = ["--net", "--pid", "--mount", "--uts", "--ipc"]
        boot = ["bash", Path(__file__).with_name("boot_host.sh"), name, shared, *visible]
        self._unshare = subprocess.Popen(
            [program("unshare"), *namespaces, "--kill-child", *boot],
            env={"PATH": SYSTEM_PATH},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self.pid = int(self._unshare.stdout.readline())

    def start(
        self,
        *command: str | Path,
        variables: Mapping[str, str] | None = None,
        user: int = 0,
        folder: str | Path = "/",
    ) -> Job:
        enter = [program("nsenter"), f"--target={self.pid}", "--net", "--pid", "--mount", "--uts"]
        enter += ["--ipc", f"--setuid={user}", f"--setgid={user}", "env", f"--chdir={folder}"]
        job = Job(
            [*map(str, enter), *map(str, command)],
            {
                "PATH": SYSTEM_PATH,
                "HOME": "/root",
                "LANG": "C.UTF-8",
                **INHERITED,
                **(variables or {}),
            },
            self._shared / f"{self.name}-{len(self._jobs)}.log",
        )
        self._jobs.append(job)
        return job

    def run(self, *command: str | Path, **options) -> str:
        return self.start(*command, **options).finish()

    def path(self, inside: str) -> Path:
        return Path(f"/proc/{self.pid}/root{inside}")

    def processes(self, name: str) -> list[Path]:
        """Return the /proc folders of the host's processes that have this name."""
        found = []
        for folder in self.path("/proc").glob("[0-9]*"):
            with suppress(OSError):  # The process may have just ended.
                if (folder / "comm").read_text().strip() == name:
                    found.append(folder)
        return found

    def pids(self) -> Iterator[int]:
        """Return the ids of the host's processes, as seen from outside its PID namespace."""
        ours = Path(f"/proc/{self.pid}/ns/pid").readlink()
        for folder in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if (folder / "ns/pid").readlink() == ours:
                    yield int(folder.name)

    def close(self) -> None:
        # This ends the first process, and with it the PID namespace and all the others.
        self._unshare.communicate()
        for job in self._jobs:
            job.process.wait()


class Network:
    """Hosts that know each other by name, joined by a switch that is itself a host."""

    def __init__(self, shared: Path, stack: ExitStack) -> None:
        self.shared = shared  # This folder is writable, and has the same path on every host.
        self._stack = stack
        self._switch = self._boot("switch", "")
        self._switch.run("ip", "link", "add", "name", "switch", "up", "type", "bridge")
        self._ports = 0

    def add(self, name: str) -> Host:
        self._ports += 1
        host = self._boot(name, f"10.77.0.{self._ports}")
        port = self._port(host)
        here = [program("ip"), "link", "add", port, "netns", str(self._switch.pid), "type", "veth"]
        subprocess.run([*here, "peer", "name", "eth0", "netns", str(host.pid)], check=True)
        self._switch.run("ip", "link", "set", port, "master", "switch", "up")
        host.run("ip", "address", "add", f"{host.address}/24", "dev", "eth0")
        host.run("ip", "link", "set", "eth0", "up")
        with (self.shared / "hosts").open("a") as names:
            names.write(f"{host.address} {name}\n")
        return host

    def cut_off(self, host: Host) -> None:
        """Drop all of a host's packets from now on, without closing any connection."""
        self._switch.run("ip", "link", "set", self._port(host), "nomaster")

    def slow_down(self, host: Host, delay_ms: float, bytes_per_second: int) -> None:
        """Add a delay and a bandwidth limit to a host's link, in each direction.

        The delay uses wirefilter, since not every kernel has netem.
        """
        switch, port = self._switch, self._port(host)
        near, far, side = (f"{name}-{port}" for name in ("near", "far", "side"))
        switch.run("ip", "link", "add", "name", side, "up", "type", "bridge")
        for tap, bridge in ((near, side), (far, "switch")):
            switch.run("ip", "tuntap", "add", tap, "mode", "tap")
            switch.run("ip", "link", "set", tap, "master", bridge, "up")
        switch.run("ip", "link", "set", port, "master", side)
        switch.run(program("vde_switch"), "--daemon", "--hub", "--tap", near, "--sock", f"/{near}")
        wire = f"{program('wirefilter')} -v /{near}:tap://{far} -d {delay_ms}"
        switch.start("sh", "-c", f"sleep infinity | {wire}")
        limit = [
            "root",
            "tbf",
            "rate",
            f"{bytes_per_second}bps",
            "burst",
            "64k",
            "latency",
            "200ms",
        ]
        switch.run("tc", "qdisc", "add", "dev", port, *limit)
        host.run("tc", "qdisc", "add", "dev", "eth0", *limit)

    def _boot(self, name: str, address: str) -> Host:
        host = Host(name, address, self.shared)
        self._stack.callback(host.close)
        return host

    @staticmethod
    def _port(host: Host) -> str:
        return "port" + host.address.rpartition(".")[2]


@contextmanager
def private_network() -> Iterator[Network]:
    root()
    program("ip")
    with ExitStack() as stack:
        shared = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="rollbench-hosts-")))
        shared.chmod(0o755)
        (shared / "hosts").write_text("127.0.0.1 localhost\n")
        yield Network(shared, stack)
