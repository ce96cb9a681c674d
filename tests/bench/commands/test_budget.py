"""`sweep --budget` and the estimate of a sweep's duration, on a runtime with a fake clock."""

import logging
import random
import re
from contextlib import nullcontext

import pytest

from rollbench.bench import load, plan, sweep
from rollbench.bench.harness.durations import Pace
from tests.analysis.advice.simulated import Pipeline

OPTIONS = {"inference": "actor", "baseline": False, "hidden": 8}


class TimedRuntime:
    """A repeat takes half a second, four updates of warm-up, and then its window."""

    def __init__(self, monkeypatch, pipeline):
        self.now, self._pipeline, self._rng = 0.0, pipeline, random.Random(0)
        bench = "rollbench.bench"
        monkeypatch.setattr(f"{bench}.experiment.launch", lambda *_: nullcontext(self))
        monkeypatch.setattr(f"{bench}.harness.points.machine_speed", lambda: 1.0)
        monkeypatch.setattr(f"{bench}.harness.budgeting._cautious_pace", self._cautious)
        for module in ("budgeting", "narration"):
            monkeypatch.setattr(f"{bench}.harness.{module}.time", self)

    def _cautious(self, job, window):
        return Pace(self._pipeline.wait + 1e-4, learning=3 * self._pipeline.learner)

    def monotonic(self):
        return self.now

    def trial(self, job, make):
        return [None]  # no survey

    def run(self, job, task, watch):
        (repeat,) = self._pipeline.point(job.actors, job.collector.envs, 1, self._rng, {}).repeats
        update = job.demand.samples_per_update / repeat.samples_per_second
        self.now += 0.5 + 4 * update + max(task.seconds, 3 * update)
        return repeat


@pytest.mark.parametrize(
    ("pipeline", "is_smaller"),
    [(Pipeline(), False), (Pipeline(wait=0.02), True), (Pipeline(row=3e-3, learner=0.02), True)],
)
def test_it_ends_within_a_fifth_of_its_budget_with_an_interval_for_each_point(
    pipeline, is_smaller, monkeypatch
):
    runtime = TimedRuntime(monkeypatch, pipeline)
    result = sweep("Synthetic-v0", budget="2min", **OPTIONS)
    assert runtime.now == pytest.approx(120, rel=0.2)
    assert min(len(point.repeats) for point in result.points) >= 2
    assert (result.config["batch_size"] < 2048) == is_smaller
    assert any("To fit the --budget" in each for each in result.warnings) == is_smaller


def test_smaller_sizes_reach_neither_the_advice_nor_a_plan(monkeypatch, tmp_path):
    TimedRuntime(monkeypatch, Pipeline(wait=0.02))
    sweep("Synthetic-v0", budget=60, out=tmp_path, **OPTIONS)
    result = sweep("Synthetic-v0", budget=60, out=tmp_path, resume=True, **OPTIONS)
    command = result.points[-1].verdict.command
    assert "--budget 60" in command and "-size" not in command and "--rollout" not in command
    found = plan(tmp_path, samples="1M")
    assert not {"batch_size", "rollout_length"} & found.settings.keys()
    assert found.options[0].actors > 40 and "To fit the --budget" in " ".join(found.warnings)
    assert "follow the sweep's advice" in " ".join(found.warnings)


def test_the_time_goes_to_the_points_that_could_be_the_answer(monkeypatch):
    TimedRuntime(monkeypatch, Pipeline(compute=4e-5, learner=2.5e-5, noise=0.15))
    result = sweep("Synthetic-v0", budget=90, seconds=1, **OPTIONS)
    one, two, four = (len(point.repeats) for point in result.points)
    assert 3 <= one < min(two, four) / 1.5
    assert re.search("would help to choose between .* Add --resume", result.warnings[-1])


def test_a_batch_that_the_user_gave_is_kept_and_more_time_finishes_the_sweep(monkeypatch, tmp_path):
    TimedRuntime(monkeypatch, Pipeline(wait=2e-3))
    options = OPTIONS | {"batch_size": 2048, "out": tmp_path}
    first = sweep("Synthetic-v0", budget=20, **options)
    assert first.config["batch_size"] == 2048 and first.points[0].status == "pending"
    more = re.search(r"finish measuring .* --budget (\d+)", first.warnings[-1])[1]
    sweep("Synthetic-v0", budget=more, resume=True, **options)
    assert min(len(point.repeats) for point in load(tmp_path).points) >= 2


def test_without_a_budget_the_estimate_counts_a_slow_learner(monkeypatch, caplog):
    caplog.set_level(logging.INFO, "rollbench")
    runtime = TimedRuntime(monkeypatch, Pipeline(learner=0.02))
    sweep("Synthetic-v0", repeats=2, **OPTIONS)
    minutes = re.search(r"should take about (\d+) min", caplog.text)[1]
    assert 0.5 < 60 * int(minutes) / runtime.now < 2
