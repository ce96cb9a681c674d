"""`measure` as a command, on small scripts."""

import json
import os
import re
import signal
import subprocess
import sys
import time

import psutil
import pytest
from click.testing import CliRunner

from rollbench.bench import BadInput, compare, load, measure, plan, render
from rollbench.cli.main import cli
from rollbench.server import series

QUICK = {"seconds": 0.2, "repeats": 1}
OWN_ENV = """
import sys, threading, time
class Simulator:
    def reset(self): pass
    def step(self, action): time.sleep(0.01)
def work():
    env = Simulator()
    getattr(sys, "rollbench_count", id)(env)
    while True:
        env.reset()
        for _ in range(5): env.step(0)
for _ in range(int(sys.argv[1])): threading.Thread(target=work).start()
"""
BARE = [sys.executable, "-c"]


def run(*words):
    return CliRunner().invoke(cli, list(map(str, words)))


def test_a_result_serves_every_reader(tmp_path):
    text = '<b>$(touch x) {"a": 1}'
    options = ["--actors", "1,3", "--seconds", 0.2, "--repeats", 2, "--out", tmp_path / "a"]
    ran = run("measure", *options, "--", *BARE, OWN_ENV, "{actors}", text)
    assert ran.exit_code == 0, ran.output
    result = load(tmp_path / "a")
    assert [point.command[-2:] for point in result.points] == [["1", text], ["3", text]]
    assert [point.runs[0].threads for point in result.points] == [1, 3]
    assert (result.recommendation.actors, result.points[0].bottleneck) == (3, "env")
    assert result.config["env"] == "Simulator"
    assert len(compare(result, result).points) == 2

    sweep = "tests/release/1e8a926/sweep"
    beside = run("report", tmp_path / "a", "--beside", sweep, "--html").stdout
    assert "The work may differ" in beside and "envs per actor" in beside and "<b>$" not in beside
    (rate, *_) = series.of_points("a", result)
    for output in (
        *(ran.stdout, beside, render(result, "csv"), rate.labels["algo"]),
        *(render(compare(result, result)), run("report", tmp_path).stdout),
    ):
        assert "collected" in output
    with pytest.raises(BadInput, match="this is of measure"):
        plan(result, samples=1)


def test_a_native_vector_envs_fillers_are_not_steps(tmp_path):
    code = f"""
import gymnasium as gym, numpy as np, time
envs, real, began = gym.make_vec("CartPole-v1", 8), 0, time.time()
envs.reset(seed=0)
while time.time() < began + 0.6:
    real += int(envs.step(np.zeros(8, int))[1].sum())
open({str(tmp_path / "count")!r}, "w").write(str(real))
"""
    (point,) = measure([*BARE, code], **QUICK | {"seconds": 0.25}).points
    assert point.runs[0].total_steps == int((tmp_path / "count").read_text())


@pytest.mark.parametrize(
    "code, message",
    [
        (
            "print('so far'); 1 / 0",
            r"(?s)status 1.*so far.*ZeroDivisionError|status 1.*Zero.*so far",
        ),
        ("print('hello')", r"(?s)ended without stepping an env.*rollbench_count.*hello"),
        ("import time; time.sleep(99)", "reached --max-seconds without stepping"),
        (OWN_ENV.replace("while True", "for _ in [0]"), "5 env steps, too soon"),
    ],
)
def test_a_command_that_cannot_be_measured_says_why(code, message):
    result = measure([*BARE, code, "1"], max_seconds=3 - 2 * ("99" in code), **QUICK)
    assert re.search(message, result.points[0].error)
    assert result.config["env"] == ("Simulator" if "Simulator" in code else "no env")


@pytest.mark.parametrize(
    "words, message",
    [
        (["--actors", "1,2", "--", "true", "{actor}"], "has no {actors}"),
        (["--vary", "n=1,1", "--", "true", "{n}"], "a value twice"),
        (["--vary", "n", "--", "true"], "needs NAME=V1,V2"),
        (["--", "python train.py"], "No shell is used"),
    ],
)
def test_bad_input_is_refused(words, message, tmp_path):
    ran = run("measure", "--out", tmp_path, *words)
    assert (ran.exit_code, message in ran.stderr) == (2, True), ran.output


def test_ctrl_c_ends_all_that_it_started_and_nothing_else(tmp_path):
    stubborn = "import signal, time; signal.signal(15, signal.SIG_IGN); time.sleep(300)"
    code = f"""
import os, subprocess, sys, time
def start(**how): return subprocess.Popen([sys.executable, "-c", {stubborn!r}], **how).pid
pids = [os.getpid(), start(), start(env={{}}, start_new_session=True)]
if not os.fork():
    os.setsid()
    open({str(tmp_path / "pids")!r}, "w").write(str(pids + [start()]))
    os._exit(0)
time.sleep(300)
"""
    words = [sys.executable, "-m", "rollbench.cli", "measure", "--out", tmp_path / "out", "--"]
    with (
        subprocess.Popen([*BARE, stubborn]) as bystander,
        subprocess.Popen(["env", "--default-signal=INT", *words, *BARE, code]) as stopwatch,
    ):
        while not ((file := tmp_path / "pids").exists() and file.read_text()):
            assert stopwatch.poll() is None
            time.sleep(0.05)
        started = list(map(psutil.Process, json.loads(file.read_text())))
        os.kill(stopwatch.pid, signal.SIGINT)
        status, spared = stopwatch.wait(), bystander.poll() is None
        bystander.kill()
    assert (status, spared, load(tmp_path / "out").status) == (130, True, "interrupted")
    assert not [p for p in started if p.is_running() and p.status() != psutil.STATUS_ZOMBIE]
