"""Tests which envs and arguments a client may name."""

from dataclasses import replace

import pytest

from rollbench.core.errors import BadInput
from rollbench.server.allow_list import AllowList, NotAllowed, registered_ids
from rollbench.server.limits import Limits
from tests.server.services import tiny

SOURCE = """
import functools
from os import system
from gymnasium import make
open(__file__ + ".ran", "w").close()
class Maze: pass
def _private(): pass
if True:
    def build(): pass
Small = functools.partial(Maze)
"""


@pytest.fixture
def allowed(tmp_path):
    folder = tmp_path / "envs"
    (folder / "deep").mkdir(parents=True)
    (tmp_path / "envs-other").mkdir()
    for name in ("envs/maze.py", "envs/deep/maze.py", "outside.py", "envs-other/maze.py"):
        (tmp_path / name).write_text(SOURCE)
    (folder / "link.py").symlink_to(tmp_path / "outside.py")
    (folder / "loop.py").symlink_to(folder / "loop.py")
    (folder / "broken.py").write_text("class Maze(")
    return AllowList(registered_ids() | {"mine:Maze-v0"}, folder, frozenset(["map_name"]))


@pytest.mark.parametrize("env", ["CartPole-v1", "Synthetic-v0", "mine:Maze-v0"])
def test_listed_names_pass_unchanged(allowed, env):
    assert allowed.admit(tiny(env)) == tiny(env)


@pytest.mark.parametrize("name", ["Maze", "build", "Small"])
def test_a_file_in_the_folder_gets_its_full_path_and_is_not_run(allowed, name, monkeypatch):
    monkeypatch.chdir(allowed.folder.parent)
    file = allowed.folder / "deep" / "maze.py"
    for where in ("deep/maze.py", "envs/deep/maze.py", file):
        assert allowed.admit(tiny(f"{where}:{name}")).env == f"{file.resolve()}:{name}"
    assert not list(allowed.folder.rglob("*.ran"))


@pytest.mark.parametrize(
    "env",
    [
        "antigravity:CartPole-v1",
        "mine:Other-v0",
        "envpool:Pong-v5",
        "../outside.py:Maze",
        "{root}/outside.py:Maze",
        "{root}/envs-other/maze.py:Maze",
        "link.py:Maze",
        "loop.py:Maze",
        "missing.py:Maze",
        "ma\0ze.py:Maze",
        "x" * 5000 + ".py:Maze",
        "maze.py",
        "maze:Maze",
        "maze.py:system",
        "maze.py:make",
        "maze.py:open",
        "maze.py:_private",
        "maze.py:functools.partial",
    ],
    ids=lambda env: ascii(env)[:40],
)
def test_anything_else_is_refused(allowed, env):
    with pytest.raises(NotAllowed):
        allowed.admit(tiny(env.format(root=allowed.folder.parent)))


def test_no_file_is_allowed_without_a_folder(allowed):
    with pytest.raises(NotAllowed, match="--env-dir"):
        AllowList(registered_ids()).admit(tiny(f"{allowed.folder}/maze.py:Maze"))


def test_a_near_miss_and_a_broken_file_are_explained(allowed):
    with pytest.raises(NotAllowed, match="Did you mean CartPole-v"):
        allowed.admit(tiny("Cartpole-v1"))
    with pytest.raises(BadInput, match=r"cannot read broken\.py.*line 1"):
        allowed.admit(tiny("broken.py:Maze"))


@pytest.mark.parametrize("value", ["mine:Maze", ["a"], [[1, ["a"]]], {"mine:Maze": 1}])
def test_text_is_refused_however_it_is_wrapped_unless_its_argument_is_allowed(allowed, value):
    with pytest.raises(NotAllowed, match=r"'env_id'.*--allow-text-arg"):
        allowed.admit(tiny("maze.py:Maze", env_kwargs={"size": 1, "env_id": value}))
    kwargs = {"map_name": value, "numbers": [[1, 2.5], True, None]}
    assert allowed.admit(tiny(env_kwargs=kwargs)).env_kwargs == kwargs


def test_a_network_is_held_to_the_same_folder_as_an_env(allowed):
    def with_network(network):
        return allowed.admit(tiny("CartPole-v1").model_copy(update={"network": network})).network

    assert with_network("maze.py:Maze") == f"{(allowed.folder / 'maze.py').resolve()}:Maze"
    for network in ("../outside.py:Maze", "link.py:Maze", "maze.py:system", "os:system"):
        with pytest.raises(NotAllowed) as refusal:
            with_network(network)
        assert "--allow-env" not in str(refusal.value)  # which would not help


def test_a_checkpoint_must_be_in_the_folder(allowed):
    inside, outside = (each / "checkpoint.npz" for each in (allowed.folder, allowed.folder.parent))
    inside.touch(), outside.touch()
    for path in (".", "checkpoint.npz", str(inside)):
        assert allowed.admit(tiny(checkpoint=path)).checkpoint == str(inside.resolve())
    for path in ("..", str(outside), "maze.py", "absent"):
        with pytest.raises(NotAllowed, match="no checkpoint"):
            allowed.admit(tiny(checkpoint=path))


def test_an_algorithm_is_held_to_the_same_folder_and_is_not_imported(allowed):
    (allowed.folder / "mine.py").write_text("raise SystemExit\nclass Mine: pass")
    settings = tiny(algo="mine.py:Mine")
    Limits().check(settings)
    assert allowed.admit(settings).algo == f"{(allowed.folder / 'mine.py').resolve()}:Mine"
    for algo in ("../outside.py:Maze", "link.py:Maze", "maze.py:system"):
        with pytest.raises(NotAllowed):
            allowed.admit(tiny(algo=algo))
    with pytest.raises(NotAllowed, match="does not allow the algorithm"):
        AllowList(registered_ids()).admit(settings)
    with pytest.raises(NotAllowed, match="'module' holds text"):
        allowed.admit(tiny(algo="mine.py:Mine", algo_kwargs={"module": "os"}))


def test_a_wrapper_must_be_listed_or_in_the_folder(allowed):
    allowed = replace(allowed, wrappers=frozenset(["gymnasium.wrappers:TimeLimit"]))
    specs = ["gymnasium.wrappers:TimeLimit(50)", "maze.py:Maze((8, 8), map_name='x.py:y')"]
    admitted = allowed.admit(tiny(wrapper=specs)).wrapper
    assert admitted == (specs[0], f"{allowed.folder.resolve()}/{specs[1]}")
    assert not list(allowed.folder.rglob("*.ran"))


@pytest.mark.parametrize(
    "spec",
    [
        "os:system",
        "mine:Maze",
        "maze:Maze",
        "../outside.py:Maze",
        "link.py:Maze",
        "maze.py:system",
        "maze.py:Maze('text')",
        "maze.py:Maze(folder='text')",
        "maze.py:Maze(folder=b'text')",
        "maze.py:Maze(folder=({'text'},))",
    ],
)
def test_any_other_wrapper_is_refused(allowed, spec):
    with pytest.raises(NotAllowed):
        allowed.admit(tiny(wrapper=["maze.py:Maze", spec]))


def test_a_class_in_a_module_must_be_listed(allowed):
    env = "gymnasium.envs.classic_control:CartPoleEnv"
    with pytest.raises(NotAllowed, match="--allow-env"):
        allowed.admit(tiny(env))
    assert AllowList(frozenset([env])).admit(tiny(env)).env == env


def test_an_index_is_a_number_and_text_around_one_is_text(allowed):
    kwargs = {"worker": "{index}", "port": "{index+5000}"}
    assert allowed.admit(tiny(env_kwargs=kwargs)).env_kwargs == kwargs
    with pytest.raises(NotAllowed, match="holds text"):
        allowed.admit(tiny(env_kwargs={"folder": "/tmp/{index}"}))


def test_wrappers_are_limited():
    with pytest.raises(BadInput, match="17 wrappers"):
        Limits().check(tiny(wrapper=["a:B"] * 17))
