"""Timelines, from laps with known times and from real runs."""

import json
from collections import Counter
from itertools import count
from types import SimpleNamespace

import pytest

from rollbench.analysis.forecast.inputs import forecast_inputs
from rollbench.analysis.timelines import timeline
from rollbench.bench import load, plan, render, sweep, train
from rollbench.bench.commands import probe
from rollbench.config.machines import Machines
from rollbench.core.metrics.timers import Laps, PhaseTimer
from rollbench.results import store
from rollbench.results.timeline import chrome_trace
from tests import fakes


def test_a_timer_keeps_only_its_latest_laps_and_splits_one_that_is_relabelled():
    timer = PhaseTimer(count(0, 10).__next__)
    timer.record(3)
    for phase in ("inference", "env_step", "transport"):
        timer.lap(phase)
    timer.move(4, "transport", "blocked")
    assert timer.laps().ends == [("env_step", 20), ("blocked", 24), ("transport", 30)]


def test_short_laps_are_joined_and_each_phase_keeps_its_time():
    steps = [e for n in range(50_000) for e in (("inference", n + 0.25), ("env_step", n + 1))]
    learner = Laps([("update", 0), ("update", 50_100)], [("trained", 50_100, (1,))], -100)
    found = timeline("", {"actor 0": Laps(steps, [], 0), "learner": learner}, 40_000, 1000)
    slices = found.tracks["actor 0"]
    starts = [0, *(end for _, end in slices)]
    inference = sum(e - s for (p, e), s in zip(slices, starts, strict=False) if p == "inference")
    assert len(slices) <= 500 and (found.seconds, inference) == (40_000, 10_000)


def test_a_rollout_is_followed_to_the_batch_that_holds_it_though_others_leave_first():
    def laps(*events):
        return Laps([("blocked", 0), ("blocked", 9)], list(events), 0)

    roles = {
        "actor 0": laps(("collected", 1, (0, 7)), ("acting", 7, (4,)), ("acting", 8, (4,))),
        "replay": laps(
            ("received", 2, (0, 7, 100)), ("drawn", 3, (5, 100)), ("drawn", 4, (6, 200))
        ),
        "learner": laps(("taken", 5, (6,)), ("trained", 6, (4,)), ("trained", 9, (5,))),
    }
    assert [tuple(dict(each).values()) for each in timeline("", roles, 10, 100).arrows] == [
        ("rollout", "actor 0", 1, "replay", 2),
        ("queued", "replay", 2, "replay", 4),
        ("batch", "replay", 4, "learner", 5),
        ("weights", "learner", 6, "actor 0", 7),
    ]


def served_timeline(most):
    """Return 8 s with a batch of 2 rows from 1 s to 2 s, and one of 6 rows from 3 s to 6 s."""
    ends = [("blocked", -5), ("inference", -1), ("blocked", 1), ("inference", 2), ("blocked", 3)]
    ends += [("inference", 6), ("transport", 7), ("blocked", 9), ("inference", 10)]
    batches = {-1: (99, 9.0), 2: (2, 0.5), 6: (6, 0.1), 10: (99, 9.0)}
    server = Laps(ends, [("served", time, each) for time, each in batches.items()], 100)
    learner = Laps([("blocked", 100), ("update", 108)], [("trained", 108, (1,))], 0)
    return timeline("", {"inference server 0": server, "learner": learner}, 10, most)


def test_the_servers_batches_are_summarised_one_by_one_or_in_groups_if_they_are_many():
    found = served_timeline(1000)
    whole = {"batch_rows": 4, "queue_seconds": 0.2, "busy_share": 5 / 8}
    assert dict(found.inference) == pytest.approx(whole)
    assert [(*dict(each).values(), end) for each, end in found.batches] == [
        (2, 0.5, 1 / 2, 2),
        (6, pytest.approx(0.1), 4 / 6, 8),
    ]
    assert served_timeline(30).batches == [(found.inference, 8)]


def test_the_servers_figures_are_in_the_trace_and_on_the_page():
    found = served_timeline(1000)
    counters = [e for e in json.loads(chrome_trace([found]))["traceEvents"] if e["ph"] == "C"]
    assert len(counters) == 6
    assert {e["name"]: e["args"]["mean"] for e in counters if e["ts"] == 0} == {
        "inference batch size (rows)": 2,
        "inference queue time (ms)": 500,
        "inference busy share (%)": 50,
    }
    page = render(fakes.sweep(fakes.point(1, 100), timeline=found), "html")
    for phrase in ("4.0 rows", "200.00 ms", "busy 62%", "batch, to 6 rows", "busy, to 67%"):
        assert phrase in page
    assert page.count('<rect class="figure"') == 6


def events_of(folder):
    return json.loads((folder / "trace.json").read_text())["traceEvents"]


def test_training_in_one_process_is_traced(tmp_path):
    brief = {"max_steps": 2048, "batch_size": 256, "eval_episodes": 1, "hidden": 4}
    train("CartPole-v1", backend="serial", trace=True, out=tmp_path, **brief)
    assert {e["name"] for e in events_of(tmp_path) if e["ph"] == "X"} >= {"env_step", "update"}
    assert "<h2>Timeline" in (page := render(load(tmp_path), "html"))
    assert "inference server" not in page and all(e["ph"] != "C" for e in events_of(tmp_path))


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    out = tmp_path_factory.mktemp("sweep")
    brief = {"seconds": 0.2, "repeats": 2, "batch_size": 128, "baseline": False, "hidden": 4}
    sweep("Synthetic-v0", env_kwargs={"compute_ms": 0.3}, actors=2, trace=True, out=out, **brief)
    return out


@pytest.mark.ray
@pytest.mark.slow
def test_on_ray_every_arrow_goes_forward_from_a_slice_to_a_slice(swept):
    events = events_of(swept)
    roles = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    assert list(roles.values()) == ["actor 0", "actor 1", "replay", "learner"]
    slices = [each for each in events if each["ph"] == "X"]
    starts, ends = ([each for each in events if each["ph"] == ph] for ph in "sf")
    for each in starts + ends:
        assert any(
            s["tid"] == each["tid"] and 0 <= each["ts"] - s["ts"] <= s["dur"] for s in slices
        )
    assert all(arrow.start <= arrow.end for arrow in load(swept).timeline.arrows)
    routes = Counter(
        (s["name"], roles[s["tid"]][:5], roles[e["tid"]][:5])
        for s, e in zip(starts, ends, strict=True)
    )
    assert routes.keys() == {
        *(("rollout", "actor", "repla"), ("queued", "repla", "repla")),
        *(("batch", "repla", "learn"), ("weights", "learn", "actor")),
    }


@pytest.mark.ray
@pytest.mark.slow
def test_a_probe_writes_a_file_that_plan_takes(swept, tmp_path, monkeypatch):
    # Two short windows on a busy machine can differ enough for a plan to be declined.
    result = load(swept)
    (point,) = result.points
    point.repeats[1] = point.repeats[0]
    steady = store.save(result, tmp_path / "steady")
    monkeypatch.setattr(probe, "_REPEATS", 1)
    monkeypatch.setattr(probe, "_WINDOW_SECONDS", 0.2)
    (file := tmp_path / "here.yaml").write_text(probe.probe_machine(steady, "a: #b", "$0.50"))
    (kind,) = Machines.read([file]).learner
    assert (kind.name, kind.price_per_hour) == ("a: #b", 0.5)
    assert kind.cores == result.machine.usable_cores
    assert {"core_speed", "learner_speed", "memory_gib"} <= kind.model_fields_set
    assert plan(steady, samples=10**6, machines=file).options[0].learner == "a: #b"


@pytest.mark.ray
@pytest.mark.slow
def test_a_probe_times_the_batch_that_a_search_really_measured(swept):
    result = load(swept)
    result.config["batch_size"] *= 4  # as if `tune` had measured a quarter of it
    last = result.points[0].repeats[-1]
    job = probe._Probe(
        result, SimpleNamespace(inputs=forecast_inputs(result), largest=result.points[-1]), {}
    )._job
    assert job.demand.samples_per_update == pytest.approx(last.trained / last.updates, rel=0.1)
