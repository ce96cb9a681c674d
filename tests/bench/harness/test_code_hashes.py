"""Results record which of the user's code they measured."""

import shutil

import pytest

from rollbench.bench import BadInput, compare, load, render, sweep, train
from rollbench.bench.harness.code_hashes import changed, code_hashes
from rollbench.config.settings import Settings
from tests import fakes

QUICK = {"backend": "serial", "batch_size": 32, "actors": 1, "envs_per_actor": 1}
PROJECT = {
    "sim/__init__.py": "",
    "sim/env.py": "import numpy\nfrom . import rules\ndef step():\n    from sim.deep.late import x",
    "sim/rules.py": "from .env import step",
    "sim/deep/late.py": "from ..constants import *",
    "sim/constants.py": "",
    "nets/model.py": "import layers",
    "nets/layers.py": "this is not Python",
    "algos/model.py": "",
    "wrap.py": "",
}


def hashes(folder):
    specs = {"env": "sim/env.py:E", "network": "nets/model.py:N", "algo": "algos/model.py:A"}
    specs["wrapper"] = "wrap.py:W(size=2)"
    return code_hashes(Settings.parse({name: f"{folder}/{spec}" for name, spec in specs.items()}))


def test_an_edit_to_any_imported_file_shows_and_nothing_else_does(tmp_path):
    project = tmp_path / "project"
    for name, source in PROJECT.items():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(source)
    before = hashes(project)
    (project / "sim/unused.py").touch()
    assert hashes(shutil.copytree(project, tmp_path / "elsewhere")) == before
    for name, source in PROJECT.items():
        (project / name).write_text(source + "\nWAIT = 1")
        (edited,) = changed(before, hashes(project))
        assert name.endswith(edited)
        (project / name).write_text(source)


def test_after_an_edit_a_sweep_refuses_to_resume_and_training_warns(tmp_path):
    file = tmp_path / "edited_env.py"
    file.write_text("import gymnasium\ndef make():\n    return gymnasium.make('CartPole-v1')\n")
    swept = QUICK | {"out": tmp_path / "swept", "seconds": 0.01, "resume": True}
    trained = QUICK | {"out": tmp_path / "trained", "eval_episodes": 1, "resume": True}
    before = sweep(f"{file}:make", repeats=1, **swept)
    train(f"{file}:make", max_steps=32, **trained)
    file.write_text(file.read_text() + "WAIT = 1\n")
    with pytest.raises(BadInput, match=r"cannot resume: edited_env\.py changed"):
        sweep(f"{file}:make", repeats=2, **swept)
    assert load(tmp_path / "swept").user_code == before.user_code
    resumed = train(f"{file}:make", max_steps=64, **trained)
    assert "Training was resumed after edited_env.py changed." in resumed.warnings


@pytest.mark.parametrize(("new", "said"), [({"e.py": "b"}, 1), ({"e.py": "a"}, 0), (None, 0)])
def test_compare_says_when_the_code_differs(new, said):
    runs = (fakes.sweep(fakes.point(1, 100), user_code=code) for code in ({"e.py": "a"}, new))
    text = render(compare(*runs), "markdown")
    assert text.count("user_code.e.py") == text.count("Your own code differs") == said
