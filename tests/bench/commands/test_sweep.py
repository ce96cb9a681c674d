"""The sweep's own logic, on the serial backend."""

import json
import logging
from dataclasses import replace
from itertools import count, pairwise

import pytest

from rollbench.bench import BadInput, RunFailed, load, render, sweep
from rollbench.bench.commands.sweep import run_sweep
from rollbench.config.settings import Settings
from rollbench.core.errors import NoRoom, ProcessDied
from rollbench.core.metrics.ledger import Ledger
from rollbench.results import atomic, store
from rollbench.runtime.serial import SerialRuntime
from tests.envs import FIRST_LOOK_AT_TWO, counted_steps, named

QUICK = {"backend": "serial", "seconds": 0.01, "batch_size": 32, "envs_per_actor": 1, "hidden": 8}
CLOCK = named("Clock")


@pytest.fixture
def runs(monkeypatch):
    """Record each run's (actors, repeat). An error stored in `.errors[n]` is raised by run n."""

    class Runs(list):
        errors = None

    made, real = Runs(), SerialRuntime.run
    made.errors = {}

    def run(self, job, task, watch):
        made.append((job.actors, job.repeat))
        if error := made.errors.pop(len(made), None):
            raise error
        return real(self, job, task, watch)

    monkeypatch.setattr(SerialRuntime, "run", run)
    return made


def test_result_json_holds_what_is_promised(tmp_path):
    kwargs = {"count_in": str(tmp_path)}
    result = sweep(CLOCK, actors="2,1", repeats=2, env_kwargs=kwargs, out=tmp_path, **QUICK)
    stored = json.loads((tmp_path / "result.json").read_text())
    assert (stored["format_version"], stored["kind"], stored["status"]) == (1, "sweep", "complete")
    assert [point["actors"] for point in stored["points"]] == [1, 2]
    for point in stored["points"]:
        assert point["status"] == "ok" and point["bottleneck"]
        assert len(point["samples_per_second"]["values"]) == 2
        assert sum(point["time"]["actors"].values()) == pytest.approx(1)
    collected = sum(each["ledger"]["collected"] for each in stored["points"])
    assert collected + stored["survey"]["steps"] + FIRST_LOOK_AT_TWO == counted_steps(tmp_path)
    assert load(tmp_path) == result
    assert "Clock" in (tmp_path / "report.html").read_text()
    assert Settings.parse(stored["config"]).actors == (2, 1)


def test_repeats_are_interleaved_in_shuffled_order(runs):
    sweep(CLOCK, actors="1,2,3", repeats=4, **QUICK)
    rounds = [runs[start : start + 3] for start in range(0, 12, 3)]
    assert [sorted(each) for each in rounds] == [[(n, i) for n in (1, 2, 3)] for i in range(4)]
    assert len({tuple(actors for actors, _ in each) for each in rounds}) > 1


def test_a_failed_point_has_no_figure_keeps_its_repeats_and_the_sweep_goes_on(runs):
    runs.errors[3] = RunFailed("it broke")
    result = sweep(CLOCK, actors="1,2", repeats=3, **QUICK)
    failed, fine = sorted(result.points, key=lambda point: point.status)
    assert (failed.error, failed.samples_per_second, len(failed.repeats)) == ("it broke", None, 1)
    assert len(fine.repeats) == 3 and result.recommendation.actors == fine.actors


@pytest.mark.parametrize(("error", "repeats"), [(ProcessDied("gone"), 3), (NoRoom("gone"), 1)])
def test_a_dead_learner_or_a_shrunken_cluster_degrades_the_point(error, repeats, runs):
    runs.errors[2] = error
    result = sweep(CLOCK, actors=1, repeats=3, **QUICK)
    assert (result.points[0].status, len(result.points[0].repeats)) == ("degraded", repeats)
    assert any("gone" in warning for warning in result.warnings)


def test_an_interrupted_sweep_resumes_and_still_respects_the_ceiling(runs, tmp_path):
    options = QUICK | {
        "actors": "1,2",
        "repeats": 2,
        "env_kwargs": {"sleep": 0.01},
        "out": tmp_path,
    }
    options |= {"batch_size": 4, "rollout_length": 2}
    runs.errors[3] = KeyboardInterrupt()
    with pytest.raises(KeyboardInterrupt):
        sweep(CLOCK, **options)
    before = load(tmp_path)
    assert before.status == "interrupted"
    with pytest.raises(BadInput, match=r"exists: .*--resume"):
        sweep(CLOCK, **options)
    with pytest.raises(BadInput, match="epochs was 4 and is 2"):
        sweep(CLOCK, resume=True, epochs=2, **options)

    after = sweep(CLOCK, resume=True, **options)
    assert after.status == "complete" and sorted(runs[3:]) == [(1, 1), (2, 1)]
    for old, new in zip(before.points, after.points, strict=True):
        assert new.repeats[:1] == old.repeats
        assert max(new.samples_per_second.values) <= 100


@pytest.mark.parametrize("change", [{}, {"commit": "another"}, {"versions": {"torch": "0"}}])
def test_resuming_with_other_code_is_warned_of(change, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # outside any repository, whose commit could move meanwhile
    result = sweep(CLOCK, actors=1, repeats=1, out=tmp_path, **QUICK)
    result.machine = result.machine.model_copy(update=change)
    store.save(result, tmp_path)
    resumed = sweep(CLOCK, actors=1, repeats=1, out=tmp_path, resume=True, **QUICK)
    assert any("was resumed" in warning for warning in resumed.warnings) == bool(change)


def test_a_full_disk_leaves_the_finished_repeats(tmp_path, monkeypatch):
    calls, fsync = count(), atomic.os.fsync

    def filling(descriptor):
        if next(calls) >= 4:
            raise OSError(28, "No space left on device")
        fsync(descriptor)

    monkeypatch.setattr(atomic.os, "fsync", filling)
    with pytest.raises(RunFailed, match="No space left"):
        sweep(CLOCK, actors=1, out=tmp_path, **QUICK)
    assert [file.name for file in tmp_path.iterdir()] == ["result.json"]
    assert len(load(tmp_path).points[0].repeats) == 2


def test_a_second_run_is_kept_out_of_a_folder_in_use(tmp_path):
    options, refusals = QUICK | {"actors": 1, "repeats": 1}, []

    class SecondRun:
        def live(self, live):
            with pytest.raises(BadInput, match="another run is writing") as refusal:
                sweep(CLOCK, out=tmp_path, resume=True, **options)
            refusals.append(refusal)

        def saved(self, result):
            pass

    run_sweep(Settings.parse({"env": CLOCK, **options}), tmp_path, observer=SecondRun())
    assert refusals and load(tmp_path).status == "complete"


def test_live_counters_only_grow_and_end_at_the_ledger():
    class Observer(list):
        live = list.append

        def saved(self, result):
            self.status = result.status

    seen = Observer()
    settings = Settings.parse({"env": CLOCK, "actors": "1,2", "repeats": 2, **QUICK})
    result = run_sweep(settings, None, observer=seen)
    for earlier, later in pairwise(seen):
        assert earlier.ledger.used <= later.ledger.used and earlier.updates <= later.updates
    assert seen[-1].ledger == result.points[0].ledger + result.points[1].ledger
    assert (seen[-1].actors, seen[-2].actor_samples.keys() >= {0}) == (0, True)
    assert seen.status == "complete"


@pytest.mark.parametrize(("target", "missed"), [(2, []), (3, [5, 6])])
def test_with_a_target_each_point_is_trained_over_several_seeds(target, missed):
    training = {"target_return": target, "max_steps": 128, "eval_every": 64, "seeds": 2, "seed": 5}
    for point in sweep(CLOCK, actors="1,2", repeats=1, **training, **QUICK).points:
        assert sorted(point.time_to_target.missed_seeds) == missed
        assert point.time_to_target.samples == (None if missed else 64)
        assert len(point.time_to_target.runs) == 2


def test_a_slow_env_gets_an_estimate_before_its_first_repeat_ends(caplog, monkeypatch):
    monkeypatch.setattr("rollbench.bench.harness.narration._PATIENCE", 0)

    class Stop(logging.Handler):
        def emit(self, record):
            if "should take" in record.getMessage():
                raise KeyboardInterrupt(record.getMessage())

    caplog.set_level(logging.INFO, "rollbench")
    logging.getLogger("rollbench").addHandler(stop := Stop())
    try:
        with pytest.raises(KeyboardInterrupt, match=r"about [\d.]+ (h|min) more. With --budget"):
            sweep(CLOCK, env_kwargs={"sleep": 0.05}, backend="serial", actors=1)
    finally:
        logging.getLogger("rollbench").removeHandler(stop)
    assert "repeat 1:" not in caplog.text


@pytest.mark.parametrize(
    ("statement", "patience", "message"),
    [("time.sleep(600)", 0.2, "hung as it was tried out"), ("sys.exit(3)", 60, "called exit")],
)
def test_an_env_that_hangs_or_exits_as_it_is_made_is_refused(
    statement, patience, message, tmp_path, monkeypatch
):
    monkeypatch.setattr("rollbench.core.process.watchdog.IMPORT_SECONDS", 0)
    (tmp_path / "env.py").write_text(f"import sys, time\ndef make(): {statement}")
    with pytest.raises(BadInput, match=message):
        sweep(f"{tmp_path}/env.py:make", step_timeout=patience)


def test_a_seed_that_diverges_counts_as_never_arriving(runs, tmp_path):
    runs.errors |= dict.fromkeys((2, 3), RunFailed("Traceback\nNaN"))
    options = {"target_return": 2, "eval_every": 64, "actors": 1, "repeats": 1, "out": tmp_path}
    result = sweep(CLOCK, **options, **QUICK)
    target = result.points[0].time_to_target
    assert (target.missed_seeds, target.seconds, len(target.runs)) == ([0, 1], None, 1)
    assert render(result).count("Traceback") == 1


def test_training_runs_outlive_a_point_that_fails_later(runs, tmp_path):
    options = {"target_return": 2, "eval_every": 64, "actors": 1, "seeds": 1, "out": tmp_path}
    trained = sweep(CLOCK, repeats=1, **options, **QUICK).points[0].time_to_target
    runs.errors[3] = RunFailed("it broke")
    assert sweep(CLOCK, repeats=2, resume=True, **options, **QUICK).points[0].status == "failed"
    (point,) = sweep(CLOCK, repeats=2, resume=True, **options, **QUICK).points
    assert (point.status, point.time_to_target, len(runs)) == ("ok", trained, 4)


@pytest.mark.parametrize(("dropped", "warned"), [(10, False), (11, True)])
def test_heavy_dropping_is_warned_of(dropped, warned, monkeypatch):
    real, ledger = SerialRuntime.run, Ledger(collected=100, used=100 - dropped, dropped=dropped)
    monkeypatch.setattr(SerialRuntime, "run", lambda *run: replace(real(*run), ledger=ledger))
    result = sweep(CLOCK, actors=1, repeats=1, **QUICK)
    assert any("11% of the samples at 1 actor" in each for each in result.warnings) == warned
    assert len(result.warnings) == 1 + warned  # the other warning is about having only one repeat


def test_the_batch_size_that_a_refusal_suggests_suits_every_point():
    with pytest.raises(BadInput, match="256 actors"):
        sweep(CLOCK, actors="128,256", backend="serial")


def test_a_point_past_the_lag_bound_is_left_out_and_the_rest_run():
    result = sweep(CLOCK, actors="1,256", repeats=1, **QUICK)
    assert [(point.actors, point.status) for point in result.points] == [(1, "ok")]
    assert "leaves out 256 actors × 1 env" in result.warnings[0]


def test_a_forecast_that_the_lag_bound_rules_out_is_announced_before_measuring(caplog):
    caplog.set_level("INFO", "rollbench")
    sweep(
        "CartPole-v1", actors=1, forecast=500, backend="serial", repeats=1, seconds=0.01, hidden=8
    )
    assert "no forecast for 500 actors" in caplog.messages[0]


def test_the_survey_of_a_threaded_env_leaves_its_thread_out(monkeypatch):
    surveyed = []
    monkeypatch.setattr(SerialRuntime, "trial", lambda self, job, make: [surveyed.append(job)])
    sweep(CLOCK, vectorization="threads", actors=1, repeats=1, **QUICK)
    assert surveyed[0].collector.environment.vectorization == "sync"


def test_the_survey_gives_a_network_its_own_buffers(tmp_path):
    (file := tmp_path / "net.py").write_text(
        "import torch\n"
        "class Scaled(torch.nn.Linear):\n"
        "    def __init__(self, shape):\n"
        "        super().__init__(shape[0], 3)\n"
        "        self.register_buffer('scale', torch.ones(1))\n"
        "    def forward(self, x):\n"
        "        return super().forward(x) / self.scale\n"
    )
    result = sweep("Pendulum-v1", network=f"{file}:Scaled", actors=1, repeats=1, **QUICK)
    assert result.survey and not [each for each in result.warnings if "Surveying" in each]
