"""A stand-in for the Docker engine, which runs Compose services on test hosts."""

import os
import shlex
import sys
from pathlib import Path
from string import Template

from tests.deploy.compose import dockerfile
from tests.deploy.hosts import REPOSITORY, SYSTEM_PATH, Host, Job, Network, until
from tests.needs import program

# Docker restarts without end. Here a command that can never start must fail the test.
_RESTARTING = 'for run in 1 2 3 4; do "$@"; done'


class Container:
    """A service's command, run as its image's user with its variables and volumes."""

    def __init__(self, network: Network, name: str, service: dict) -> None:
        self.host: Host = network.add(name)
        self._service = service
        self._variables = {"PATH": f"{Path(sys.prefix, 'bin')}:{SYSTEM_PATH}"}
        self._user, self._folder = 0, "/"
        if service["image"].startswith("prom/prometheus:"):
            self._entrypoint = [program("prometheus")]
        else:
            self._entrypoint = []
            self._build()
        self._variables |= service.get("environment", {})
        for volume in service.get("volumes", []):
            self._mount(volume, network.shared)

    def start(self, *more_arguments: str) -> None:
        restarts = ["sh", "-c", _RESTARTING, "sh"] if "restart" in self._service else []
        command = [*self._entrypoint, *self._service["command"], *more_arguments]
        self.job = self.execute(*restarts, *command)

    def execute(self, *command: str | Path) -> Job:
        return self.host.start(
            *command, variables=self._variables, user=self._user, folder=self._folder
        )

    def wait(self, condition: str) -> None:
        if condition == "service_completed_successfully":
            self.job.finish()
        else:
            assert condition == "service_healthy"
            until(self._healthy, f"{self.host.name} is healthy")

    def _healthy(self) -> bool:
        assert self.job.running, f"{self.host.name} has ended:\n{self.job.output}"
        kind, *command = self._service["healthcheck"]["test"]
        assert kind == "CMD"
        return self.execute(*command).succeeds()

    def _build(self) -> None:
        """The Dockerfile's steps, but for those that run pip: this Python has rollbench already."""
        for instruction, text in dockerfile():
            if instruction == "ENV":
                for name, value in (pair.split("=", 1) for pair in shlex.split(text)):
                    self._variables[name] = Template(value).substitute(self._variables)
            elif instruction == "USER":
                self._user = int(text)
            elif instruction == "WORKDIR":
                self.host.run("mkdir", "-p", text)
                self._folder = text
            elif instruction == "RUN" and "pip install" not in text:
                self.execute("sh", "-c", text).finish()
            elif instruction == "COPY" and text.startswith("deploy/"):
                source, target = text.split()
                self.host.run("mkdir", "-p", target)
                self.host.run("cp", "-rT", REPOSITORY / source, target)

    def _mount(self, volume: dict, shared: Path) -> None:
        source, target = Path(volume["source"]), volume["target"]
        self.host.run("mkdir", "-p", target)
        if volume["type"] == "volume":
            source = shared / f"volume-{source}"
            if not source.exists():  # Docker gives a new volume the folder's owner and mode
                folder = self.host.path(target).stat()
                source.mkdir(folder.st_mode)
                os.chown(source, folder.st_uid, folder.st_gid)
        mode = "ro" if volume.get("read_only") else "rw"
        self.host.run("mount", "--bind", "-o", mode, source, target)


def up(
    network: Network, services: dict[str, dict], last: str, *more_arguments: str
) -> dict[str, list[Container]]:
    """`docker compose up LAST`: each service starts once its dependencies meet their conditions."""
    started: dict[str, list[Container]] = {}

    def start(name: str) -> None:
        dependencies = services[name].get("depends_on", {})
        for other in dependencies:
            if other not in started:
                start(other)
        for other, dependency in dependencies.items():
            for container in started[other]:
                container.wait(dependency["condition"])
        replicas = services[name].get("deploy", {}).get("replicas", 1)
        names = [name, *(f"{name}-{index}" for index in range(1, replicas))]
        started[name] = [Container(network, each, services[name]) for each in names]
        for container in started[name]:
            container.start(*(more_arguments if name == last else ()))

    start(last)
    return started
