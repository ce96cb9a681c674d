"""`sweep` and `train` from the command line, without Ray."""

import ctypes
import json
import subprocess
import sys

import pytest
from click.testing import CliRunner

from rollbench.cli.main import cli
from rollbench.cli.options import merged
from rollbench.config.settings import Settings
from tests.envs import named

QUICK = ["--backend=serial", "--seconds=0.01", "--batch-size=32", "--envs-per-actor=1"]
CLEAN = "env: CartPole-v1\nalgo: ppo\nactors: [1, 2, 4]\nlearning_rate: 0.002\nmax_steps: 2000000\n"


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
        (["sweep", "CartPole-v1", "--envs-per-actor=1,1000"], "would work"),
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


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbf" + CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.encode("utf-16"),
        CLEAN.replace("0.002", "2e-3").replace("2000000", "2e6").encode(),
        CLEAN.replace("2000000", "2_000_000").replace("[1, 2, 4]", "1, 2, 4").encode(),
        CLEAN.replace("ppo", "PPO").replace("max_steps", "max-steps").encode(),
        (CLEAN + "env_kwargs:\nmeasuring:\n").encode(),
        CLEAN.replace("learning_rate", "learning:\n  learning_rate").encode(),
    ],
)
def test_a_config_file_as_people_save_it_gives_the_same_settings(content, tmp_path):
    (tmp_path / "clean.yaml").write_text(CLEAN)
    (tmp_path / "saved.yaml").write_bytes(content)
    clean, saved = (Settings.parse(merged(tmp_path / f"{n}.yaml", {})) for n in ("clean", "saved"))
    assert saved == clean and clean.max_steps == 2_000_000


@pytest.mark.parametrize(
    ("name", "text"),
    [*(("label", text) for text in ("2026-01-02", "1.10", "1234e56", "no")), ("seed", "010")],
)
def test_a_value_in_the_file_means_what_it_means_as_a_flag(name, text, tmp_path):
    (tmp_path / "c.yaml").write_text(f"env: E\n{name}: {text}")
    from_flag = Settings.parse({"env": "E", name: text})
    assert Settings.parse(merged(tmp_path / "c.yaml", {})) == from_flag


def test_the_envs_arguments_keep_their_types(tmp_path):
    (tmp_path / "c.yaml").write_text("env: E\nenv_kwargs: {a: 1e-3, b: '1', c: no, d: 2026-01-02}")
    kwargs = Settings.parse(merged(tmp_path / "c.yaml", {})).env_kwargs
    assert kwargs == {"a": 0.001, "b": "1", "c": False, "d": "2026-01-02"}


def test_flags_override_the_file(tmp_path):
    (tmp_path / "c.yaml").write_text(CLEAN)
    settings = Settings.parse(merged(tmp_path / "c.yaml", {"actors": "8", "algo": None}))
    assert (settings.actors, settings.learning_rate) == ((8,), 0.002)


BOMB = "a: &a [1,1,1,1,1,1,1,1,1]\n" + "".join(
    f"{b}: &{b} [{','.join(['*' + a] * 9)}]\n"
    for a, b in zip("abcdefghij", "bcdefghijk", strict=True)
)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "repeets: 3", "did you mean 'repeats'"),
        (CLEAN + "repeets:", "did you mean 'repeats'"),
        (CLEAN + "algo: sac", "algo twice"),
        (CLEAN + "seconds: yes", "--seconds"),
        ("- a list", "name: value"),
        ("env: [", "not valid YAML"),
        ("env_kwargs: {a: !!bool x}", "not valid YAML"),
        ("env_kwargs: " + "[" * 5000, "nested"),
        ("#" * 2**21, "too large"),
        (BOMB, "aliases"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_bad_config_file_is_refused(content, message, run, tmp_path):
    (tmp_path / "c.yaml").write_text(content)
    done = run("sweep", "--config=c.yaml")
    assert done.exit_code == 2 and message in done.stderr
