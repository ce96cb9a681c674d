"""Runs docker-compose.yml on Docker, as a separate project in a private copy of the checkout.

Running this module only builds the image, so that the tests find its layers cached.
"""

import json
import os
import secrets
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

from tests.deploy import stand_ins
from tests.deploy.dashboards import expression
from tests.deploy.hosts import REPOSITORY, until
from tests.deploy.stand_ins import docker
from tests.needs import program

# This tag keeps the image's layers, so that the next run need not download torch.
LAST_BUILD = "rollbench-test:last"


class Stack:
    def __init__(self, checkout: Path) -> None:
        self.checkout = checkout
        # This names both the Compose project and its image.
        self.name = f"rollbench-test-{secrets.token_hex(4)}"
        self.began = time.time()

    def compose(self, *arguments: str, **variables: str) -> str:
        files = ["--file=docker-compose.yml", "--file=tests/deploy/compose.test.yml"]
        ours = {
            "TEST_IMAGE": self.name,
            "TEST_PROMETHEUS": stand_ins.PROMETHEUS,
            "ROLLBENCH_BASE": stand_ins.BASE,
            "ROLLBENCH_PORT": "0",
            "ROLLBENCH_WEB_PORT": "0",
            "PROMETHEUS_PORT": "0",
        }
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("ROLLBENCH_", "COMPOSE_"))
        }
        done = subprocess.run(
            [program("docker-compose"), f"--project-name={self.name}", *files, *arguments],
            cwd=self.checkout,
            env=inherited | ours | variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def up(self, *options: str, **variables: str) -> None:
        """Start the stack, and wait until its first sweep is complete."""
        self.compose("up", "--detach", *options, **variables)
        [submitter] = self.containers("first-sweep")
        assert docker("wait", submitter) == "0", self.compose("logs", "first-sweep")

    def containers(self, *services: str) -> list[str]:
        return sorted(self.compose("ps", "--all", "--quiet", *services).split())

    def execute(self, service: str, *command: str) -> str:
        return self.compose("exec", "-T", service, *command).strip()

    def runs(self, *arguments: str) -> str:
        return self.execute(
            "service", "rollbench", "runs", *arguments, "--token-file=/tokens/service"
        )

    def run_ids(self) -> list[str]:
        """Return the ids of the service's runs, oldest first."""
        return sorted(run["id"] for run in json.loads(self.runs("list", "--json")))

    def points(self, run: str) -> list[dict]:
        """Return a run's points, or none if the run has not yet written a result."""
        read = f"cat /data/runs/{run}/result.json || echo {{}}"
        return json.loads(self.execute("service", "sh", "-c", read)).get("points", [])

    def prometheus(self, path: str, **parameters: object):
        [host] = map(address, self.containers("prometheus"))
        url = f"http://{host}:9090/api/v1/{path}?{urlencode(parameters)}"
        with build_opener(ProxyHandler({})).open(url) as reply:
            return json.load(reply)["data"]

    def wait_for_scrape(self) -> None:
        query = f"up == 1 and timestamp(up) > {time.time()}"

        def scraped() -> list | None:
            with suppress(OSError):  # Prometheus may still be starting
                return self.prometheus("query", query=query)["result"]

        until(scraped, "the next scrape")

    def replies(self, panel: dict, sweep: str) -> dict[str, list]:
        """Return Prometheus's result for each of the panel's queries."""
        span = {"start": self.began, "end": time.time(), "step": 1}
        return {
            target["refId"]: self.prometheus(
                "query" if target.get("instant") else "query_range",
                query=expression(target, sweep),
                **({} if target.get("instant") else span),
            )["result"]
            for target in panel["targets"]
        }


def address(container: str) -> str:
    template = "{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}"
    return docker("inspect", "--format", template, container)


def check_out(folder: Path) -> None:
    """Copy the working tree, with the file modes that a clone gets under umask 077."""
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=REPOSITORY, text=True).split("\0"):
        if (REPOSITORY / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(REPOSITORY / name, folder / name)
    subprocess.run(["chmod", "-R", "go=", folder], check=True)


@contextmanager
def project(folder: Path) -> Iterator[Stack]:
    """Yield a stack that is not yet built or started.

    Afterwards, remove everything that it created except the image layers.
    """
    stand_ins.make()
    check_out(folder)
    stack = Stack(folder)
    try:
        yield stack
    finally:
        try:
            print(stack.compose("logs", "--tail=40"))  # pytest shows it after a failure
        finally:
            stack.compose("down", "--volumes", "--timeout=0")
        if docker("images", "--quiet", stack.name):
            if docker("images", "--quiet", LAST_BUILD):
                docker("rmi", LAST_BUILD)
            docker("tag", stack.name, LAST_BUILD)
            docker("rmi", stack.name)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, project(Path(scratch)) as unstarted:
        unstarted.compose("build")
