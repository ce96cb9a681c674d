"""Reads docker-compose.yml as Compose does, and the Dockerfile's instructions."""

import json
import subprocess

from tests.deploy.hosts import REPOSITORY
from tests.needs import program


def services(*overrides: str, **variables: str) -> dict[str, dict]:
    files = [f"--file={name}" for name in ("docker-compose.yml", *overrides)]
    done = subprocess.run(
        [program("docker-compose"), *files, "--env-file=/dev/null", "config", "--format=json"],
        cwd=REPOSITORY,
        env=variables,
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]


def dockerfile() -> list[tuple[str, str]]:
    text = (REPOSITORY / "deploy/Dockerfile").read_text().replace("\\\n", "")
    lines = [line for line in text.splitlines() if line and not line.startswith("#")]
    return [(line.split()[0], line.split(maxsplit=1)[1]) for line in lines]
