"""Checks Prometheus's configuration and alert rules with promtool."""

import subprocess

import pytest

from tests.deploy.hosts import REPOSITORY
from tests.needs import program


@pytest.mark.parametrize(
    "arguments",
    ["check config deploy/prometheus/prometheus.yml", "test rules tests/deploy/alerts_test.yml"],
)
def test_promtool_passes(arguments):
    command = [program("promtool"), *arguments.split()]
    done = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
