"""`sweep` and `train` from the command line, without Ray."""

import ctypes
import json
import subprocess
import sys

import pytest
from click.testing import CliRunner

from rollbench.cli.main import cli
from tests.envs import named

QUICK = ["--backend=serial", "--seconds=0.01", "--batch-size=32", "--envs-per-actor=1"]


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: CliRunner().invoke(cli, arguments, catch_exceptions=False)


def test_help_loads_neither_torch_nor_ray():
    code = (
        "import sys; from rollbench.cli.main import cli\n"
        "for command in [[], *([name] for name in cli.list_commands(None))]:\n"
        "    cli([*command, '--help'], standalone_mode=False)\n"
        "sys.exit(bool({'torch', 'ray', 'grpc'} & sys.modules.keys()))"
    )
    assert "--max-policy-lag" in subprocess.check_output([sys.executable, "-c", code], text=True)


def test_results_go_to_standard_output_and_progress_to_standard_error(run, tmp_path):
    done = run("sweep", "CartPole-v1", "--actors=1,2", "--repeats=2", "--json", *QUICK)
    (file,) = tmp_path.glob("runs/*-sweep-CartPole-v1/result.json")
    assert done.exit_code == 0 and done.stdout == file.read_text()
    assert done.stderr.startswith("Checking CartPole-v1\n") and "[4/4]" in done.stderr


def test_what_an_envs_c_library_prints_stays_out_of_the_results(run, tmp_path, capfd):
    (tmp_path / "banner.py").write_text(
        "import ctypes, gymnasium\n"
        "def make():\n"
        "    ctypes.CDLL(None).puts(b'a banner')\n"
        "    return gymnasium.make('CartPole-v1')"
    )
    assert run("sweep", "banner.py:make", "--actors=1", "--repeats=1", *QUICK).exit_code == 0
    ctypes.CDLL(None).fflush(None)
    printed = capfd.readouterr()
    assert "a banner" in printed.err and not printed.out


def test_resume_needs_only_the_folder(run):
    run("sweep", "CartPole-v1", "--actors=1", "--repeats=1", "--out=here", *QUICK)
    done = run("sweep", "--resume", "--out=here", "--repeats=3", "--json")
    assert len(json.loads(done.stdout)["points"][0]["repeats"]) == 3
    assert "[2/2]" in done.stderr
    assert "use `rollbench sweep --resume`" in run("train", "--resume", "--out=here").stderr


def test_a_failed_point_exits_1_and_shows_the_envs_traceback_once(run):
    done = run("sweep", named("Faulty"), '--env-kwargs={"how": "raise"}', "--actors=1,2", *QUICK)
    assert done.exit_code == 1
    assert done.output.count('raise ValueError("the simulator broke")') == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["sweep"], "name an environment"),
        (["sweep", "CartPol-v1"], "CartPole"),
        (["sweep", "CartPole-v1", "--actors=0"], "--actors"),
        (["sweep", "CartPole-v1", "--algo=sac"], "--algo ppo"),
        (["sweep", "CartPole-v1", "--envs-per-actor=1000"], "would work"),
        (["sweep", "CartPole-v1", "--actors=1000000"], "do not fit"),
        (["sweep", "CartPole-v1", "--hidden=1000000,1000000"], "--hidden"),
        (["sweep", "CartPole-v1", "--batch-size=100000000000"], "--batch-size"),
        (["sweep", "CartPole-v1", "--device=cuda"], "needs an NVIDIA GPU"),
        (["sweep", "CartPole-v1", "--out=/dev/null/x"], "cannot write"),
        (["sweep", "CartPole-v1", "--resume"], "--resume needs --out"),
        (["sweep", "--resume", "--out=typo"], "no result in typo"),
        (["sweep", "CartPole-v1", "--config=none.yaml"], "cannot read none.yaml"),
        (["sweep", "CartPole-v1", "--env-kwargs=" + "[" * 10**5], "--env-kwargs"),
        (["sweep", "CartPole-v1", "--address=nowhere"], "HOST:PORT"),
        (["train", "CartPole-v1", "--actors=1,2"], "one value for --actors"),
    ],
)
def test_bad_input_exits_2_before_ray_starts_and_leaves_nothing(
    arguments, message, run, tmp_path, monkeypatch
):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setitem(sys.modules, "rollbench.runtime.on_ray.connection", None)
    done = run(*arguments)
    assert done.exit_code == 2 and message in done.stderr and not done.stdout
    assert not list(tmp_path.iterdir())
