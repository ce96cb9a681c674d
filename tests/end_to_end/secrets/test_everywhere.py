"""Passes secrets through every kind of input, runs every command, and searches all the output.

The env refuses any other value, so each run that works also shows that the secrets reached it.
"""

import json
import re
import sys
from pathlib import Path

import pytest

from rollbench import bench
from rollbench.cli.main import cli
from rollbench.core.secrets import messages
from rollbench.results import store
from rollbench.server import series
from tests import pipelines
from tests.end_to_end.secrets import planting, vault
from tests.end_to_end.secrets.planting import (
    AGAIN,
    ALGO,
    ENV,
    KWARGS,
    PLANTED,
    SHOWN,
    files_with_secrets,
)
from tests.server.services import TOKEN, scrape, served
from tests.server.test_web import get

pytestmark = pytest.mark.slow

TINY = ["--backend=serial", "--device=cpu", "--hidden=4", "--batch-size=64", "--envs-per-actor=1"]
BRIEF = [*TINY, "--actors=1", "--seconds=0.02", "--repeats=1"]
BOTH_KEYS = ["--vary", f"env_kwargs.API_Key={vault.KEY},{vault.OTHER_KEY}"]
TRAINER = """
import sys, gymnasium
key = sys.argv[sys.argv.index("--api-key") + 1]
if key != "{key}".replace(" ", ""):
    sys.exit(f"the server refused {{key}}")
env = gymnasium.make("CartPole-v1")
while True:
    env.reset()
    for _ in range(5):
        env.step(0)
"""


def test_no_command_and_no_service_lets_a_secret_out(here, monkeypatch, capfd):
    commands = set()

    def rollbench(*words, status=0):
        commands.add(words[0])
        monkeypatch.setattr(messages, "_remembered", set())  # Start as a new process would.
        return planting.rollbench(*words, status=status)

    check_and_sweep(rollbench)
    tune_and_train(rollbench)
    time_the_parts(rollbench)
    measure_a_trainer(rollbench)
    plan_and_probe(rollbench, monkeypatch)
    serve_a_run(rollbench, here, monkeypatch)
    for form in ("table", "csv", "html"):
        assert "Vault" in rollbench("report", here, "--format", form)

    assert commands | {"serve"} == set(cli.list_commands(None))
    assert files_with_secrets(here) == []
    printed = "".join(capfd.readouterr())
    assert "connecting with ['***', '***'" in printed and vault.MARK not in printed


def check_and_sweep(rollbench):
    advice = rollbench("check", ENV, *PLANTED, "--seconds=0.05")
    assert json.dumps(SHOWN) in advice.partition("Try next:")[2]
    wrong = json.dumps(KWARGS | {"API_Key": f"{vault.MARK}-wrong"})
    refusal = rollbench("check", ENV, "--env-kwargs", wrong, status=2)
    assert "PermissionError: the server refused *** and ***" in refusal

    breaking = ["--env-kwargs", json.dumps(KWARGS | {"breaks_after": 40}), *PLANTED[2:]]
    rollbench("sweep", ENV, *breaking, *BOTH_KEYS, *BRIEF, "--trace", "--out=sweep", status=1)
    first, second = bench.load("sweep").points
    assert [point.variant for point in (first, second)] == [
        f'env_kwargs.API_Key="***#{number}"' for number in (1, 2)
    ]
    assert first.status == "ok" and "*** has expired" in second.error
    resume = ["sweep", "--resume", "--out=sweep", "--repeats=2"]
    assert "Give the value again" in rollbench(*resume, status=2)
    rollbench(*resume, *AGAIN, *BOTH_KEYS, status=1)
    resumed, _ = bench.load("sweep").points
    assert len(resumed.repeats) == 2 and resumed.repeats[0] == first.repeats[0]
    for form in ("table", "csv", "html", "json", "svg"):
        rollbench("report", "sweep", "--format", form, "--out", f"sweep.{form}")


def tune_and_train(rollbench):
    held = ["--vectorization=sync", "--rollout-length=64", "--learner-threads=1"]
    algorithm = ["--algo-kwargs", json.dumps({"wandb_api_key": vault.ALGORITHMS})]
    rollbench("tune", ENV, *PLANTED, *BRIEF, *held, "--algo", ALGO, *algorithm, "--out=tune")
    train = ["train", "--config=tune/best.yaml", "--eval-episodes=1", "--out=train"]
    assert "has *** for" in rollbench(*train, status=2)
    rollbench(*train, *AGAIN, *algorithm, "--max-steps=64")
    assert bench.load("train").config["env_kwargs"] == SHOWN
    rollbench("export", "train")


def time_the_parts(rollbench):
    quick = ["--backend=serial", "--seconds=0.02", "--repeats=1"]
    rollbench("micro", "env", "--env", ENV, *PLANTED, *quick, "--envs=1", "--out=micro")
    rollbench("profile", ENV, *PLANTED, *TINY, *quick, "--out=profile")
    sides = ["--base=.", "--budget=0.5", "--threshold=99%", "--markdown", "--out=ab"]
    rollbench("ab", ENV, *PLANTED, *TINY[1:], *sides)


def measure_a_trainer(rollbench):
    Path("trainer.py").write_text(TRAINER.format(key=" ".join(vault.KEY)))
    command = [sys.executable, "trainer.py", "--api-key", "{k}", f"--tracker={vault.URL}"]
    keys = ["--vary", f"k={vault.KEY},{vault.OTHER_KEY}"]
    quick = ["--seconds=0.2", "--repeats=1", "--out=measure"]
    rollbench("measure", *keys, *quick, "--", *command, status=1)
    result = bench.load("measure")
    right, wrong = result.points
    assert right.status == "ok" and "the server refused ***" in wrong.error
    assert {each.labels["variant"] for each in series.of_points("a", result)} == {'k="***#1"'}
    assert "***#1" in rollbench("compare", "measure", "measure", "--markdown")


def plan_and_probe(rollbench, monkeypatch):
    """Check `plan` and `probe`. Both need a sweep on Ray, so this builds a fake sweep result."""
    sizing = pipelines.plan({"actors": 1}, hidden=1).sizing
    result = pipelines.swept(pipelines.measured(actor_cpu=0.01), sizing)
    result.config |= {"env": ENV, "env_kwargs": KWARGS, "wrapper": [planting.WRAPPER]}
    store.save(result, Path("on-ray"))
    bench.plan(result, samples=10**6, out="plan-from-python")
    rollbench("plan", "on-ray", "--samples=1e6", "--out=plan")
    assert json.dumps(SHOWN) in Path("plan/train.yaml").read_text()
    # The probe makes the env before it starts Ray, and only the timing on Ray is left out.
    monkeypatch.setattr("rollbench.bench.commands.probe._Probe.run", lambda self: {"cores": 1})
    probe = ["probe", "on-ray", "--name=here", "--price=1"]
    assert "Give the value again" in rollbench(*probe, status=2)
    rollbench(*probe, *AGAIN)


def serve_a_run(rollbench, here, monkeypatch):
    monkeypatch.setenv("ROLLBENCH_TOKEN", TOKEN)
    options = ["--env-dir", planting.FILE.parent, "--web-port=0"]
    options += [f"--allow-text-arg={name}" for name in (*KWARGS, "token", "secret_greeting")]
    with served(here, *options) as service:
        monkeypatch.setenv("ROLLBENCH_SERVER", f"127.0.0.1:{service.port}")
        refusal = rollbench("runs", "submit", ENV, *PLANTED, status=2)
        assert "does not expand environment variables" in refusal
        given = {"greeting": None, "secret_greeting": vault.FROM_VARIABLE, "breaks_after": 40}
        planted = ["--env-kwargs", json.dumps(KWARGS | given), *PLANTED[2:], *BOTH_KEYS]
        failure = rollbench("runs", "submit", ENV, *planted, *BRIEF, "--out=fetched", status=1)
        assert "*** has expired" in failure
        (run,) = service.client.runs()
        assert "connecting with ['***'" in rollbench("runs", "fetch", run.id, "--log")
        assert "***#2" in rollbench("runs", "get", run.id, "--json")
        rollbench("runs", "list", "--json")
        (url,) = re.findall(r"shown at (\S+)", service.log.read_text())
        paths = ("", "history.csv", f"runs/{run.id}")
        pages = [get(url + path, Authorization=f"Bearer {TOKEN}")[1] for path in paths]
        for text in (*pages, scrape(service.metrics_port)):
            assert "***#1" in text and vault.MARK not in text
        assert files_with_secrets(here / "data") == []  # SQLite's write-ahead log still exists.
