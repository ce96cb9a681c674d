"""Masks, images and `--network` work in `micro` and `check`."""

import json
from pathlib import Path

from click.testing import CliRunner

from rollbench.cli.main import cli
from tests.end_to_end.spaces.envs import named

NETWORKS = Path(__file__).with_name("networks.py")


def micro(*words, out):
    quick = ["--seconds", "0.01", "--repeats", "1", "--backend", "serial", "--device", "cpu"]
    return CliRunner().invoke(cli, ["micro", *words, *quick, "--out", str(out), "--json"])


def test_micro_loop_runs_the_users_network(tmp_path):
    loop = ["loop", "--loop-envs", "4", "--loop-steps", "10", "--network"]
    assert micro(*loop, f"{NETWORKS}:plain", out=tmp_path / "good").exit_code == 0
    assert micro(*loop, f"{NETWORKS}:mixes_rows", out=tmp_path / "bad").exit_code == 2


def test_micro_env_takes_no_illegal_action(tmp_path):
    ran = micro("env", "--env", named("Kitchen"), "--envs", "3", out=tmp_path / "out")
    assert {case["status"] for case in json.loads(ran.stdout)["cases"]} == {"ok"}


def test_check_counts_each_image_once():
    words = ["check", named("Picture"), "--env-kwargs", '{"box": true}', "--seconds", "0.01"]
    fits = json.loads(CliRunner().invoke(cli, [*words, "--json"]).stdout)["fits"]
    assert [fit["replay_bytes"] // fit["replay_samples"] for fit in fits[:2]] == [
        240 + 12,
        240 + 12 + 49,  # with Python's header on the frame, and two references to it
    ]


def test_check_takes_no_illegal_action():
    for env, kwargs in (("Masked", "{}"), ("kitchens", '{"mode": "NextStep"}')):
        words = ["check", named(env), "--env-kwargs", kwargs, "--seconds", "0.05"]
        assert CliRunner().invoke(cli, words).exit_code == 0
