"""The steps that `measure` counts in real processes agree with each script's own count."""

import json
import sys
import time
from collections import Counter

import numpy as np
import pytest

from rollbench.bench import measure, render
from rollbench.bench.commands.measure import roles
from rollbench.bench.commands.measure.command import MeasuredCommand
from rollbench.bench.commands.measure.counts import StepCounts
from tests.bench.commands.measure.trainers.checks import HERE
from tests.needs import module

pytestmark = pytest.mark.slow


def counts_of(words, folder):
    """Run a script to its end. Return what was counted, and the script's output."""
    with MeasuredCommand([sys.executable, *map(str, words)], folder) as command:
        while command.status() is None:
            time.sleep(0.05)
    assert command.status() == 0, command.last_output()
    return StepCounts.read(folder), command.last_output()


def test_every_kind_of_env_gives_one_step_for_each_sample(tmp_path):
    counts, output = counts_of([HERE / "every_env.py"], tmp_path)
    counted = Counter()
    for stream in counts.streams:
        if stream.process == counts.streams[0].process:
            counted[stream.env_class] += stream.steps
    assert counted == json.loads(next(line for line in output.splitlines() if line[:1] == "{"))


def test_an_episode_that_began_in_start_up_goes_on_as_trainings(tmp_path):
    code = """
import sys, time
class Env:
    def step(self, action): return 0, 0.0, False, {}
envs = [Env() for _ in range(4)]
sys.rollbench_count(envs[0])
for env in envs: env.step(0)
time.sleep(0.05)
for _ in range(25):
    for env in envs: env.step(0)
"""
    counts, _ = counts_of(["-c", code], tmp_path)
    assert [stream.steps for stream in counts.streams] == [4, 100]


def test_a_pre_fill_a_proxy_and_evaluation_stay_out_of_the_rate(tmp_path, monkeypatch):
    (working := tmp_path / "working").mkdir()
    models = working / "best_model.zip", tmp_path / "elsewhere.zip"
    for model in models:
        model.write_text("trained for a week")
    monkeypatch.chdir(working)
    words = [sys.executable, HERE / "paced.py", tmp_path / "log", models[1]]
    result = measure(list(map(str, words)), seconds=0.5, repeats=1)
    (point,) = result.points
    assert point.status == "ok", point.error
    (run,) = point.runs

    times, learning = np.loadtxt(tmp_path / "log").T
    elapsed = times - times[0] - run.began + 0.001  # A line is logged just before its step.
    within = (elapsed >= 0) & (elapsed < run.seconds)
    assert learning[within].mean() > 0.9
    assert run.steps == pytest.approx(within.sum(), abs=3)
    assert [(env.env_class, env.role, env.in_rate) for env in run.envs_seen] == [
        ("Remote", "training", True),
        ("Simulator", "behind another env", False),
        ("Simulator", "evaluation", False),
    ]
    assert run.envs_seen[2].window_steps == pytest.approx(2.1 * run.steps, abs=21)
    assert "Evaluation took another" in render(result)
    assert [model.read_text() for model in models] == ["trained for a week"] * 2


def test_the_line_that_it_suggests_counts_a_loop_compiled_by_jax():
    module("jax")
    code = """
import sys, time, jax
steps_per_update = 512
@jax.jit
def update(state):
    {line}
    return jax.lax.scan(lambda s, _: (s + 1, None), state, length=steps_per_update)[0]
for _ in range({updates}):
    update(0).block_until_ready()
    time.sleep(0.02)
"""

    def point(**parts):
        words = [sys.executable, "-c", code.format(**parts)]
        return measure(words, seconds=0.2, repeats=1).points[0]

    unseen = point(line="", updates=3)
    assert (unseen.samples_per_second, roles.REPORT_FROM_JAX in unseen.error) == (None, True)
    (run,) = point(line=roles.REPORT_FROM_JAX, updates=10**6).runs
    assert run.steps % 512 == 0
    assert 0 < run.steps / run.seconds <= 512 / 0.02
