"""Tests how commands respond to a stall or a lost process, with scripted runs."""

from itertools import count

import pytest

from rollbench.bench import load, render, sweep, train
from rollbench.bench.commands.micro import micro
from rollbench.bench.commands.profile.profile import profile
from rollbench.bench.commands.profile.profiler import Profiler
from rollbench.core.errors import ProcessDied, RunFailed
from rollbench.core.process.pulse import Pulse
from rollbench.runtime.interface import RayFailed
from rollbench.runtime.serial import SerialRuntime
from rollbench.runtime.stalls import MOST_TRIES, Stalled, refuse_stalls
from tests.envs import FIRST_LOOK, counted_steps, named

QUICK = {"backend": "serial", "batch_size": 32, "envs_per_actor": 1, "hidden": 8, "actors": 1}


@pytest.fixture
def stall_in(monkeypatch):
    """Return a function that makes the runs with the given numbers end with a 30 s stall."""

    def arrange(*numbers):
        runs, real, tick = count(1), SerialRuntime.run, Pulse.tick

        def run(*arguments):
            with monkeypatch.context() as patch:
                if next(runs) in numbers:
                    patch.setattr(Pulse, "tick", lambda self: (tick(self)[0], 30.0))
                return real(*arguments)

        monkeypatch.setattr(SerialRuntime, "run", run)

    return arrange


@pytest.mark.parametrize(
    ("stalls", "message"),
    [
        ({"the learner": 30, "actor 0": 0}, "^the learner stalled for 30.0 s$"),
        ({"the learner": 31, "actor 0": 30}, "^every process was paused for 30.0 s$"),
    ],
)
def test_the_stalled_role_is_named_unless_the_stall_is_negligible(stalls, message):
    with pytest.raises(Stalled, match=message):
        refuse_stalls(stalls, 60)
    refuse_stalls(stalls, 3600)


def test_a_window_with_a_stall_is_measured_again_and_its_steps_stay_counted(stall_in, tmp_path):
    stall_in(1)
    kwargs = {"count_in": str(tmp_path)}
    result = sweep(named("Clock"), env_kwargs=kwargs, seconds=0.01, repeats=1, **QUICK)
    (point,) = result.points
    assert (point.status, len(point.repeats)) == ("ok", 1)
    assert any("was redone: the process stalled" in each for each in result.warnings)
    assert point.ledger.collected + result.survey.steps + FIRST_LOOK == counted_steps(tmp_path)


def test_a_point_that_always_stalls_has_no_figure(stall_in):
    stall_in(*range(1, MOST_TRIES + 1))
    (point,) = sweep(named("Clock"), seconds=0.01, repeats=1, **QUICK).points
    assert (point.status, point.samples_per_second) == ("failed", None)
    assert "6 tries each held a stall" in point.error


def test_training_keeps_its_policy_through_a_stall_and_claims_no_speed(stall_in):
    stall_in(1)
    slow = {"env_kwargs": {"sleep": 0.003}, "max_steps": 64, "eval_episodes": 1}
    result = train(named("Clock"), **slow, **QUICK)
    assert result.status == "complete" and result.stalled_seconds >= 30
    assert "no measure of speed" in render(result) and "samples/s" not in render(result)


def test_a_sweep_ends_when_ray_does(monkeypatch, tmp_path):
    real = SerialRuntime.run

    def run(self, job, task, watch):
        if job.repeat:
            raise RayFailed("Ray died")
        return real(self, job, task, watch)

    monkeypatch.setattr(SerialRuntime, "run", run)
    with pytest.raises(RunFailed, match="Ray died"):
        sweep(named("Clock"), seconds=0.01, out=tmp_path, **QUICK)
    assert (load(tmp_path).status, load(tmp_path).points[0].status) == ("failed", "ok")


@pytest.mark.parametrize("deaths", [2, 3])
def test_training_goes_back_to_its_checkpoint_within_max_restarts(deaths, monkeypatch):
    real, starts = SerialRuntime.run, []

    def run(self, job, task, watch):
        starts.append(job.resumed_at)

        def dying(progress):
            watch(progress)
            if len(starts) <= deaths and progress.learner.totals.updates == 2:
                raise ProcessDied("the learner died")

        return real(self, job, task, dying)

    monkeypatch.setattr(SerialRuntime, "run", run)
    options = QUICK | {"max_steps": 320, "checkpoint_seconds": 1e-9, "max_restarts": 2}
    if deaths > 2:
        with pytest.raises(RunFailed, match=r"after 2 restarts \(--max-restarts\), the learner"):
            train(named("Clock"), **options)
    else:
        result = train(named("Clock"), **options)
        assert (result.samples, result.training.updates) == (320, 10)
        assert result.restarts == ["the learner died"] * 2 and "went back" in render(result)
    assert starts == [0, 64, 128]


def test_micro_ends_a_case_whose_env_hangs_and_goes_on():
    hanging = {"env": named("Faulty"), "env_kwargs": {"how": "hang", "at": 2}, "envs": 2}
    cases = micro(["env"], step_timeout=0.2, repeats=1, seconds=0.01, **hanging).cases
    assert [case.status for case in cases] == ["failed"] * 2
    assert "finished in 0.2 s" in cases[0].error and "time.sleep" in cases[0].error


def test_micro_times_a_window_with_a_stall_again(monkeypatch):
    ticks, real = count(), refuse_stalls
    monkeypatch.setattr(
        "rollbench.bench.micro.work.refuse_stalls",
        lambda stalls, seconds: real(stalls if next(ticks) else {"the process": 30}, seconds),
    )
    result = micro(["env"], env=named("Clock"), envs=2, repeats=1, seconds=0.01)
    assert [len(case.repeats) for case in result.cases] == [1, 1] and next(ticks) == 3
    assert result.warnings == ["A window was redone: the process stalled for 30.0 s"]


def test_a_profile_keeps_nothing_of_a_window_with_a_stall(monkeypatch, stall_in):
    ticks, real, kept = count(1), refuse_stalls, {}
    monkeypatch.setattr(
        "rollbench.bench.micro.work.refuse_stalls",
        lambda stalls, seconds: real({"the env": 30} if next(ticks) == 2 else {}, seconds),
    )
    stall_in(2)  # In each stage, the second window is the profiled one.
    files = Profiler.files
    monkeypatch.setattr(
        Profiler, "files", lambda self, role: kept.setdefault(role, files(self, role))
    )
    result = profile(named("Clock"), repeats=1, seconds=0.01, **QUICK)
    assert len(kept["env"]) == len(kept["process"]) == 1
    assert sum("was redone" in each for each in result.warnings) == 2
