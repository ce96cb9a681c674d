"""Tests `rollbench.bench` on a Ray that the user's script has started."""

import sys
from pathlib import Path

import pytest

from tests.deploy.hosts import private_network
from tests.deploy.quiet import quiet_variables

pytestmark = [pytest.mark.hosts, pytest.mark.timeout(1800)]


def test_a_script_lends_its_ray_and_gets_it_back_with_nothing_of_ours_on_it():
    script = Path(__file__).with_name("own_ray_script.py")
    with private_network() as network:
        host = network.add("workstation")
        output = host.run(sys.executable, script, variables=quiet_variables(host), folder="/root")
    assert "Ray is still the script's" in output
