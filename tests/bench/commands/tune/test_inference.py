"""How `tune` searches the inference mode."""

from dataclasses import replace

import pytest

from rollbench.analysis import tuning_moves as moves
from rollbench.bench import render, tune
from rollbench.bench.commands.tune.search import Search, cheapest_of_the_best
from rollbench.bench.commands.tune.space import Candidate, SearchSpace
from rollbench.cli import config_file
from rollbench.config.tune_settings import TuneSettings
from rollbench.core.metrics.sizing import ACTOR_BYTES
from tests import pipelines
from tests.bench.commands.tune.simulated import CostlyNetwork, time_networks

HELD = {"env": "Synthetic-v0", "actors": 2, "envs_per_actor": 8, "vectorization": "sync"}
HELD |= {"rollout_length": 16, "learner_threads": 1, "backend": "ray", "device": "cpu"}
HELD |= {"hidden": "256,256", "repeats": 2, "batch_size": 256}
OWN = Candidate(2, 8, "sync", 1.0, None, 1, "cpu", "ray", "actor")
SERVED = OWN._replace(inference="central")


def tried(result):
    return [point.sizing.inference for point in result.points]


def point(mode, rate=100, cpu=1.0, memory=None):
    """Build a point whose actors spend nine tenths of their time on inference."""
    actors = pipelines.usage(cpu=cpu, env_step=0.1, inference=0.9)
    found = pipelines.point(actors, pipelines.usage(update=0.1, blocked=0.9), count=2, rate=rate)
    found.sizing, found.bottleneck = replace(found.sizing, inference=mode), "inference"
    server = {"inference": found.repeats[0].actors} if mode == "central" else {}
    found.repeats = [
        replace(each, other_roles=server, memory_bytes=memory or {}) for each in found.repeats
    ]
    return found


@pytest.mark.parametrize(
    ("auto", "gain", "best"), [("actor", 3, "central"), ("central", 0.3, "actor")]
)
def test_the_search_corrects_autos_choice_and_records_the_mode(
    auto, gain, best, tmp_path, monkeypatch
):
    CostlyNetwork(monkeypatch, gain)
    time_networks(monkeypatch, pays=lambda spec: auto == "central")
    result = tune(out=tmp_path, **HELD)
    assert tried(result) == [auto, best]
    assert config_file.read(tmp_path / "best.yaml")["inference"] == best
    assert f"--inference {best}" in render(result, "answer")
    assert ("inference" in result.threads) == (best == "central")
    assert result.config["inference"] is result.config["inference_threads"] is None
    # A resumed search reads its points in the same way, whatever a new timing would choose.
    time_networks(monkeypatch, pays=lambda spec: auto != "central")
    resumed = tune(**result.config, out=tmp_path, resume=True)
    assert tried(resumed) == [auto, best]
    assert resumed.best.settings["inference"] == best


@pytest.mark.parametrize(
    ("given", "only"),
    [
        ({"inference": "actor"}, "actor"),
        ({"inference": "central"}, "central"),
        ({"hidden": 64}, "actor"),
    ],
)
def test_a_mode_that_the_user_gave_and_a_small_network_are_left_alone(given, only, monkeypatch):
    CostlyNetwork(monkeypatch, gain=3)
    time_networks(monkeypatch, pays=lambda spec: False)
    result = tune(**HELD | given)
    assert tried(result) == [only] and result.best.settings["inference"] == only
    assert "--inference" not in render(result, "answer")


def test_an_inference_verdict_leads_to_the_server_only_if_a_call_is_costly():
    assert moves.indicated(point("actor"), "sync")[0] == moves.CENTRAL
    quick = point("actor", rate=50_000)
    assert moves.CENTRAL not in moves.indicated(quick, "sync") + moves.others(quick, "sync")
    assert moves.IN_ACTORS in moves.indicated(point("central"), "sync")


def test_waiting_for_the_server_is_not_taken_for_an_env_that_waits():
    assert moves.THREADS not in moves.others(point("central", cpu=0.1), "sync")


def test_a_server_must_be_clearly_faster_to_be_worth_its_process():
    assert cheapest_of_the_best({SERVED: point("central", 103), OWN: point("actor")}) == OWN
    assert cheapest_of_the_best({SERVED: point("central", 120), OWN: point("actor")}) == SERVED


def test_the_memory_limit_counts_the_server_and_the_actors_networks():
    def proposes(wanted, start, memory, limit):
        space = SearchSpace({}, TuneSettings(), cores=4)
        measured = {start: point(start.inference, memory=memory)}
        search = Search(space, measured, None, 1, limit * ACTOR_BYTES)
        return wanted in dict(search.proposals())

    # Two actors and the replay take 3 units of memory, and the learner and the server 5 each.
    own = {"actor": ACTOR_BYTES, "learner": 5 * ACTOR_BYTES}
    assert proposes(SERVED, OWN, own, 13) and not proposes(SERVED, OWN, own, 12)
    served = own | {"inference server": 5 * ACTOR_BYTES}
    assert proposes(OWN, SERVED, served, 16) and not proposes(OWN, SERVED, served, 15)
