"""Envs are found, made, numbered and seeded wherever and however their users keep them."""

import os
import sys

import numpy as np
import pytest

from rollbench.actors.envs.source import EnvSource, numbered
from rollbench.bench import sweep
from rollbench.bench.commands.check.check import check
from rollbench.core.errors import BadInput
from rollbench.core.user_code import bundle
from tests.end_to_end.habits.simulators import named
from tests.end_to_end.habits.using import SMALL, collected, planned, score, trained

PACKAGE = {
    "__init__.py": "",
    "prices.py": "import argparse\nparser = argparse.ArgumentParser()\n"
    "parser.add_argument('--extra', default=1)\nEXTRA = parser.parse_args().extra\n",
    "data/wage.txt": "2",
    "env.py": """
from pathlib import Path
from tests.end_to_end.habits.simulators import Six
from .prices import EXTRA

class Env(Six):
    def __init__(self):
        self.wage = int(Path("data/wage.txt").read_text())

    def pay(self, action):
        return self.wage + EXTRA
""",
}


@pytest.fixture
def package(tmp_path, monkeypatch):
    """A package that parses the command line, imports relatively and reads by relative path."""
    name = f"works_{abs(hash(tmp_path))}"
    for file, text in PACKAGE.items():
        (path := tmp_path / name / file).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["rollbench", "train", "--actors", "2"])
    monkeypatch.setattr(sys, "path", list(sys.path))
    return name


@pytest.mark.parametrize("spec", ["{}/env.py:Env", "{}.env:Env"])
def test_an_env_in_a_package_runs_in_its_own_folder_without_our_arguments(package, spec):
    result = trained(spec.format(package))
    assert result.evaluation.mean_return == 6 * 3
    assert f"{package}/prices.py" in result.user_code


def test_its_package_and_data_travel_to_a_host_without_them(package, tmp_path):
    source = EnvSource.resolve(f"{package}.env:Env", {}).shipped()
    (tmp_path / package).rename(tmp_path / "gone")
    assert (source.folder_here() / package / "data/wage.txt").read_text() == "2"
    assert source.code.module().EXTRA == 1


def test_data_over_the_limit_stays_behind_with_a_warning(package, monkeypatch, caplog, tmp_path):
    monkeypatch.setattr(bundle, "_MOST_BYTES", 1000)
    (tmp_path / package / "mesh.bin").write_bytes(bytes(1001))
    files = dict(EnvSource.resolve(f"{package}.env:Env", {}).shipped().code.bundle.files)
    assert sorted(files) == [f"{package}/{name}.py" for name in ("__init__", "env", "prices")]
    assert "to every host yourself" in caplog.text


def test_an_installed_class_loads_by_its_module():
    job = planned("gymnasium.envs.classic_control:CartPoleEnv")
    assert job.collector.environment.spaces.observations.shape == (4,)


@pytest.mark.parametrize(
    ("name", "module"), [("MiniGrid-Nowhere-v0", "minigrid"), ("NoneNoFrameskip-v4", "ale_py")]
)
def test_an_unknown_id_suggests_its_module(name, module):
    with pytest.raises(BadInput, match=f"{module}:{name}"):
        planned(name)


@pytest.mark.parametrize(
    ("when", "phrase"),
    [("made", 'assert when != "made"'), ("vanishes", "status 7"), ("later", r'\{\}\["fuel"\]')],
)
def test_an_env_that_breaks_at_once_is_refused_with_its_own_traceback(when, phrase):
    with pytest.raises(BadInput, match=phrase) as error:
        planned("Breaks", env_kwargs={"when": when}, vectorization="async")
    assert "/rollbench/" not in str(error.value)


def test_an_env_that_changes_folder_moves_no_output(tmp_path, monkeypatch):
    (elsewhere := tmp_path / "model").mkdir()
    monkeypatch.chdir(tmp_path)
    trained("Wanders", env_kwargs={"to": str(elsewhere)}, out="runs/x")
    assert (tmp_path / "runs/x/policy.npz").exists()
    assert (list(elsewhere.iterdir()), os.getcwd()) == ([], str(tmp_path))  # noqa: PTH109


def test_wrappers_take_arguments_and_apply_innermost_first():
    wrappers = [named("Pays") + "(plus=1)", named("Pays") + "(10)"]
    limit = "gymnasium.wrappers:TimeLimit(max_episode_steps=2)"
    assert score("Six", wrapper=[*wrappers, limit]) == 2 * 30


def test_a_wrapper_with_running_statistics_is_refused_by_name():
    with pytest.raises(BadInput, match=r"NormalizeObservation.*normalises observations by itself"):
        planned("Pendulum-v1", wrapper="gymnasium.wrappers:NormalizeObservation")


def test_an_index_alone_is_an_integer_and_in_text_is_text():
    given = {"a": "{index}", "b": [{"c": ":{index+10}"}], "d": "{other}", "e": 1.5}
    assert numbered(given, 3) == {"a": 3, "b": [{"c": ":13"}], "d": "{other}", "e": 1.5}


def test_no_two_live_copies_share_an_index(tmp_path):
    kwargs = {"name": str(tmp_path), "number": "{index+1}"}
    assert score("Listens", env_kwargs=kwargs, actors=2) == 6


@pytest.mark.ray
@pytest.mark.slow
def test_after_a_clash_the_advice_is_to_number_the_copies_and_not_to_add_more(tmp_path):
    options = {"backend": "ray", "actors": [1, 2], "envs_per_actor": 1, "max_restarts": 0}
    brief = {"batch_size": 64, "seconds": 0.1, "repeats": 2, "baseline": False}
    kwargs = {"name": str(tmp_path)}
    one, two = sweep(named("Listens"), env_kwargs=kwargs, **SMALL | options | brief).points
    assert (one.status, two.status) == ("ok", "failed")
    assert "Address already in use" in two.error and '"{index+5000}"' in two.error
    assert not {"actors", "envs_per_actor"} & one.verdict.changes.keys()


@pytest.mark.parametrize("loud", [False, True])
def test_a_simulator_that_is_one_to_a_process_is_never_made_twice_in_one(loud):
    assert score("Singleton", env_kwargs={"loud": loud}, envs_per_actor=1) == 6


def test_copies_that_interfere_are_refused_by_check_and_by_train():
    (finding,) = check(named("Singleton"), seconds=1e-9).findings
    assert (finding.severity, finding.kind) == ("error", "interference")
    assert check(named("Singleton"), envs_per_actor=1, seconds=1e-9).findings == []
    with pytest.raises(BadInput, match="interfere"):
        trained("Singleton")


def test_check_seeds_as_a_run_does():
    (finding,) = check(named("FewSeeds"), seconds=1e-9).findings
    assert "there is no level" in finding.message


def test_each_actor_seeds_the_global_generators_from_its_own_stream():
    job = planned("DrawsGlobally", envs_per_actor=1)

    def first_draws(actor):
        collector = job.build_collector(actor)
        obs = collector.collect().rollout.obs
        collector.close()
        return obs

    first, second, again = map(first_draws, (0, 1, 0))
    assert np.array_equal(first, again)
    assert (first != second).all()


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_an_env_in_a_subprocess_may_have_children(method):
    episodes = collected(
        "HasChild", env_kwargs={"method": method}, vectorization="async", envs_per_actor=1
    ).episodes
    assert (episodes.count, episodes.total_return) == (2, 12)
