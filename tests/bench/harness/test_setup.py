"""How `--inference auto` is resolved for variants, for a resumed sweep and for `ab`."""

import pytest

from rollbench.bench import load, sweep
from rollbench.bench.experiment import Experiment
from rollbench.config.settings import Settings
from tests.bench.commands.tune.simulated import SimulatedRuntime, time_networks

BRIEF = {"env": "Synthetic-v0", "device": "cpu", "actors": [1, 2], "baseline": False}


def modes(points):
    return [point.sizing.inference for point in points]


def test_each_variant_chooses_its_mode_and_keeps_it_when_resumed(tmp_path, monkeypatch):
    SimulatedRuntime(monkeypatch)
    given = BRIEF | {"vary": ["hidden=8,16"], "inference_threads": 3, "out": tmp_path}
    time_networks(monkeypatch, pays=lambda spec: spec.hidden == (16,))
    first = sweep(repeats=1, **given)
    assert modes(first.points) == ["actor", "actor", "direct", "central"]
    assert first.config["inference"] is None and first.threads["inference"] == 3
    time_networks(monkeypatch, pays=lambda spec: spec.hidden == (8,))
    second = sweep(repeats=2, resume=True, **given)
    third = sweep(**load(tmp_path).config | {"repeats": 3}, out=tmp_path, resume=True)
    assert modes(second.points) == modes(third.points) == modes(first.points)
    assert [len(point.repeats) for point in third.points] == [3] * 4


@pytest.mark.parametrize("began", [False, True])
def test_a_sweep_resumed_with_auto_keeps_its_mode(began, tmp_path, monkeypatch):
    SimulatedRuntime(monkeypatch)
    time_networks(monkeypatch, pays=lambda spec: began)
    first = sweep(repeats=1, out=tmp_path, **BRIEF)
    assert ("inference" in first.threads) == began
    time_networks(monkeypatch, pays=lambda spec: not began)
    second = sweep(repeats=2, out=tmp_path, resume=True, **BRIEF)
    assert modes(second.points) == modes(first.points)
    assert second.config["inference"] == ("central" if began else "actor")


def test_the_mode_can_be_varied():
    experiment = Experiment(Settings.parse(BRIEF | {"vary": ["inference=actor,central"]}), None)
    jobs = [job for setup in experiment.setups for job in setup.jobs]
    assert modes(jobs) == ["actor", "actor", "direct", "central"]


def test_one_process_never_chooses_by_a_timing_so_both_sides_of_ab_do_the_same_work(monkeypatch):
    time_networks(monkeypatch, pays=lambda spec: True)
    settings = Settings.parse(BRIEF | {"actors": 1, "backend": "serial"})
    assert modes(Experiment(settings, None).jobs) == ["actor"]


@pytest.mark.parametrize("mode", ["actor", "central"])
def test_threads_that_no_server_will_use_get_a_warning(mode):
    options = {"env": "Synthetic-v0", "inference": mode, "inference_threads": 2}
    (setup,) = Experiment(Settings.parse(options), None).setups
    assert any("--inference-threads is ignored" in each for each in setup.warnings) == (
        mode == "actor"
    )
