"""An env that cannot find a file in the working folder is tried again in its own folder."""

import pytest

from rollbench.bench.commands.check.check import check
from rollbench.bench.harness import first_look
from rollbench.config.settings import Settings

NEEDS_A_MAP = """
from pathlib import Path
from rollbench.actors.envs.synthetic import Synthetic

class Env(Synthetic):
    def step(self, action):
        Path("map.txt").stat()
        return super().step(action)
"""


@pytest.fixture
def env(tmp_path):
    (tmp_path / "env.py").write_text(NEEDS_A_MAP)
    (tmp_path / "map.txt").touch()
    return f"{tmp_path}/env.py:Env"


def test_a_run_finds_a_file_beside_the_env(env, tmp_path):
    assert first_look.look(Settings.parse({"env": env})).source.folder == tmp_path


def test_check_finds_a_file_beside_the_env(env):
    checkup = check(env, seconds=0.01)
    assert [each.message for each in checkup.findings if each.severity == "error"] == []
