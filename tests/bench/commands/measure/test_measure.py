"""The `measure` command, run on small scripts."""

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

from rollbench.bench import compare, load, measure, render
from rollbench.cli.main import cli
from rollbench.server import series
from tests.core.process.hosted import is_alive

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
    (seen,) = result.points[1].envs_seen
    assert (seen.env_class, seen.copies, seen.in_rate) == ("Simulator", 3, True)
    assert re.search(rf"Simulator +3 +{seen.process} +{seen.steps} +yes", ran.stdout)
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


@pytest.mark.parametrize(
    "code, message",
    [
        (
            "print('so far'); 1 / 0",
            r"(?s)status 1.*so far.*ZeroDivisionError|status 1.*Zero.*so far",
        ),
        ("import os; os.kill(os.getpid(), 9)", r"was ended by signal 9 \(Killed\)"),
        ("print('hello')", r"(?s)ended without stepping an env.*rollbench_count.*hello"),
        ("import time; time.sleep(99)", "reached --max-seconds without stepping"),
        (OWN_ENV.replace("while True", "for _ in [0]"), "5 env steps, too soon"),
    ],
)
def test_a_command_that_cannot_be_measured_says_why(code, message):
    # A command that exits by itself gets ample time, so that a busy host cannot change its error.
    max_seconds = 1 if "--max-seconds" in message else 120
    result = measure([*BARE, code, "1"], max_seconds=max_seconds, **QUICK)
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
    assert not any(map(is_alive, started))


@pytest.mark.slow
def test_sigkill_ends_the_trainer_and_leaves_nothing_behind(tmp_path):
    model, scratch = tmp_path / "model", tmp_path / "scratch"
    model.write_text("trained")
    scratch.mkdir()
    code = f"""
import os, signal, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
open({str(model)!r}, "w").close()
parent = os.getpid()
if not os.fork():
    os.setsid()
    open({str(tmp_path / "pids")!r}, "w").write(str([parent, os.getpid()]))
time.sleep(300)
"""
    words = [sys.executable, "-m", "rollbench.cli", "measure", "--out", tmp_path / "out", "--"]
    variables = os.environ | {"TMPDIR": str(scratch)}
    with subprocess.Popen([*words, *BARE, code], env=variables) as stopwatch:
        while not ((file := tmp_path / "pids").exists() and file.read_text()):
            assert stopwatch.poll() is None
            time.sleep(0.05)
        started = psutil.Process(stopwatch.pid).children(recursive=True)
        assert {each.pid for each in started} >= set(json.loads(file.read_text()))
        stopwatch.kill()
    deadline = time.monotonic() + 60
    while any(map(is_alive, started)):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    assert (model.read_text(), list(scratch.glob("rollbench-*"))) == ("trained", [])


def test_a_result_without_the_list_of_envs_still_opens(tmp_path):
    measure([*BARE, OWN_ENV, "1"], out=tmp_path, **QUICK)
    stored = json.loads((tmp_path / "result.json").read_text())
    (point,) = stored["points"]
    del point["envs_seen"]
    for name in ("envs_seen", "evaluation_share", "saw_updates"):
        del point["runs"][0][name]
    (tmp_path / "result.json").write_text(json.dumps(stored))
    text = render(load(tmp_path))
    assert ("env steps/s" in text, "Envs seen" in text, "No update" in text) == (True, False, False)
