"""The `check` command's outputs and exit status."""

import json
import subprocess
import sys

from click.testing import CliRunner

from rollbench.cli.main import cli
from tests.bench.commands.check import planted


def run(env, *options):
    arguments = ["check", env, "--seconds", "1e-9", *options]
    return CliRunner().invoke(cli, arguments, catch_exceptions=False)


def test_a_warning_is_shown_and_the_env_passes():
    outcome = run(f"{planted.__file__}:Reuses")
    text = " ".join(outcome.stdout.split())
    assert outcome.exit_code == 0
    assert "obs Box (3,) float32 -1 to 1" in text
    assert (
        "arrays are not reused no copies are independent yes a seed repeats its steps yes "
        "Warning: The env reuses" in text
    )
    assert outcome.stdout.splitlines()[-1].startswith(
        f"Try next: rollbench sweep {planted.__file__}"
    )


def test_a_crash_exits_with_one_and_its_text_stays_text():
    outcome = run(f"{planted.__file__}:Raises")
    assert outcome.exit_code == 1
    assert r"ValueError: [bold]no licence\x1b[2J" in outcome.stdout
    assert "a seed repeats its steps unknown" in " ".join(outcome.stdout.split())
    assert "Try next" not in outcome.stdout


def test_json_is_alone_on_standard_output(capfd):
    outcome = run(f"{planted.__file__}:Raises", "--json")
    assert json.loads(outcome.stdout)["works"] is False
    printed = capfd.readouterr().err
    assert "chatter from the simulator" in printed and "chatter from C" in printed


def test_an_env_that_cannot_be_created_is_bad_input():
    outcome = run("Nowhere-v0")
    assert (outcome.exit_code, outcome.stdout) == (2, "")
    assert "cannot create Nowhere-v0" in outcome.stderr


def test_check_loads_neither_ray_nor_torch_and_the_commands_import_lightly():
    script = """
import sys
from rollbench.cli import check, micro, profile
assert "gymnasium" not in sys.modules
check.check(["CartPole-v1", "--seconds", "1e-9"], standalone_mode=False)
assert not {"ray", "torch"} & set(sys.modules)
"""
    outcome = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert outcome.returncode == 0, outcome.stderr
    assert "vectorized as native" in outcome.stdout
