"""Each suite does the work that it names, and counts that work correctly."""

import os
from contextlib import ExitStack, closing

import numpy as np
import pytest

from rollbench.bench.commands.micro import load_suite, micro
from rollbench.bench.micro.suite import SuiteContext
from rollbench.config.micro_settings import MicroSettings
from rollbench.core.errors import BadInput
from rollbench.replay.transitions import TransitionRing
from tests.bench.micro import planted
from tests.fakes import machine

INSTANT = 1e-9  # so a window is two calls of warm-up and three timed ones
QUICK = {"seconds": INSTANT, "repeats": 2, "hidden": 8, "device": "cpu"}


@pytest.fixture
def build():
    """Return a function that builds a suite's cases, by name, without running them."""
    with ExitStack() as stack:

        def build(suite, **options):
            settings = MicroSettings.parse(QUICK | {"backend": "serial"} | options)
            context = stack.enter_context(closing(SuiteContext(settings, machine())))
            return {recipe.name: recipe.build() for recipe in load_suite(suite).recipes(context)}

        yield build


def counted(work):
    window = work.window(INSTANT)
    return window.calls, window.items


def test_replay_inserts_and_draws_on_full_tables(build, monkeypatch):
    works = build(
        "replay", capacities="300", priority_capacities="500", obs_shape="3,2", obs_dtype="uint8",
        batch_size=32, rollout_length=10,
    )  # fmt: skip
    inserts, draws, cycles = works.values()
    assert list(works) == ["uniform insert, 300", "uniform draw, 300", "prioritized cycle, 500"]
    assert (inserts.table.inserted, cycles.table.inserted) == (300, 500)
    assert counted(inserts) == (3, 30)
    assert inserts.table.inserted == 300 + 5 * 10
    assert inserts.facts.bytes_per_transition == 2 * 6 + 4 * (4 + 2)

    batches, draw = [], TransitionRing.draw
    monkeypatch.setattr(TransitionRing, "draw", lambda *a: batches.append(draw(*a)) or batches[-1])
    assert counted(draws) == counted(cycles) == (3, 96)
    assert len(batches) == 10
    uniform, prioritized = batches[4][1], batches[9][1]
    assert (uniform.obs.shape, uniform.obs.dtype) == ((1, 32, 3, 2), np.uint8)
    assert uniform.weights.min() == prioritized.weights.max() == 1 > prioritized.weights.min()
    assert set(cycles.parts) == {"draw", "update"}


def test_replay_counts_an_image_once_against_the_memory():
    def recipes(dtype):
        sizes = {"obs_shape": "64,64", "capacities": 10**6, "priority_capacities": 1}
        settings = MicroSettings.parse(sizes | {"obs_dtype": dtype})
        return list(
            load_suite("replay").recipes(SuiteContext(settings, machine(memory_bytes=2**33)))
        )

    assert recipes("uint8")
    with pytest.raises(BadInput, match=r"need 7\.7 GiB"):
        recipes("int8")


def test_ppo_runs_both_networks_and_one_epoch_of_minibatches(build, monkeypatch):
    from rollbench.learner.compute import build as building

    given, build_learner = [], building.build_learner
    monkeypatch.setattr(building, "build_learner", lambda *a: given.append(a) or build_learner(*a))
    works = build("ppo", batches="128", obs_shape=5, action_size=3)
    forward, update = works["forward, batch 128"], works["update, batch 128"]
    assert counted(forward) == counted(update) == (3, 384)
    assert [tuple(each.shape) for each in forward.outputs] == [(128, 3), (128,)]
    ((_, spec, settings, _, _),) = given
    assert (spec.widths, settings.minibatch_size, settings.epochs) == ((5, 8, 3), 64, 1)
    assert update.learner.weights().version == 5


def test_sac_runs_the_actor_both_critics_and_one_step(build):
    actor, critics, update = build("sac", batches="16").values()
    before = update.learner.weights()
    assert counted(actor) == counted(critics) == counted(update) == (3, 48)
    assert [tuple(each.shape) for each in actor.outputs] == [(16, 8)]
    assert [tuple(each.shape) for each in critics.outputs] == [(16, 1)] * 2
    assert not critics.outputs[0].equal(critics.outputs[1])
    after = update.learner.weights()
    assert after.version == 5
    assert not np.array_equal(before.flat, after.flat)


def test_inference_acts_on_the_whole_batch(build):
    works = build("inference", inference_sizes="6x3", inference_batch=50)
    actor, in_torch = works["actor, 6 × 3"], works["torch, 6 × 3"]
    assert counted(actor) == counted(in_torch) == (3, 150)
    assert actor.actions.shape == in_torch.outputs.shape == (50, 3)
    assert len(np.unique(actor.actions, axis=0)) > 25


def test_inference_times_the_users_network_at_each_batch_size(build, tmp_path):
    (file := tmp_path / "noting.py").write_text(
        "from torch import nn\n"
        "class Noting(nn.Linear):\n"
        "    def __init__(self, shape):\n"
        "        super().__init__(shape[0], 4)\n"
        "    def forward(self, x):\n"
        f"        open({str(tmp_path / 'rows')!r}, 'w').write(str(len(x)))\n"
        "        return super().forward(x)\n"
    )
    works = build("inference", network=f"{file}:Noting", inference_batches="1,7")
    for rows in (1, 7):
        for kind in ("actor", "torch"):
            (tmp_path / "rows").unlink()
            assert counted(works[f"{kind}, batch {rows}"]) == (3, 3 * rows)
            assert (tmp_path / "rows").read_text() == str(rows)
    assert works["torch, batch 7"].outputs.shape == (7, 2)  # the logits of CartPole's actions


def test_rollout_counts_the_samples_that_the_pipeline_trained_on(build):
    works = build("rollout", actors="1,8", rollout_length=32, batch_size=32)
    for actors, work in zip((1, 8), works.values(), strict=True):
        calls, samples = counted(work)
        (repeat,) = work.repeats
        assert samples == 32 * calls >= 96
        assert repeat.hosts[0].actors == actors
        assert repeat.ledger.collected % 32 == 0 < repeat.ledger.used - samples


def test_env_sets_one_copy_against_each_way_of_batching(build):
    works = build("env", envs="5")
    counts = {name: counted(work) for name, work in works.items()}
    assert counts == {"single": (3, 3), "sync × 5": (3, 15), "native × 5": (3, 15)}
    assert list(build("env", env="Pendulum-v1", envs="5")) == ["single", "sync × 5"]


def test_loop_updates_on_schedule_and_accounts_for_all_its_time(build):
    (work,) = build("loop", env="Pendulum-v1", loop_envs=4, loop_steps=20).values()
    window = work.window(INSTANT)
    assert (window.calls, window.items) == (1, 80)
    assert work.run.learner.weights().version == 2 * 20 // 5
    named = {"copy to device", "inference", "action sampling", "env step", "backward pass"}
    assert set(window.parts) == named | {"batching"}
    assert min(window.parts.values()) > 0
    lapped = sum(work.run.timer.phases().values())
    assert pytest.approx(sum(window.parts.values())) == lapped <= window.seconds


def vector(env, **options):
    sizes = {"envs": 5, "workers": 2, "vector_steps": 6, "backend": "serial"}
    return micro(["vector"], env=f"{planted.__file__}:{env}", **QUICK | sizes | options)


def test_vector_backends_agree_on_a_checksum_that_depends_on_the_work():
    result, reseeded = vector("Plain"), vector("Plain", seed=1, start_method="forkserver")
    assert [case.name for case in reseeded.cases] == ["serial, 5 over 2", "forkserver, 5 over 2"]
    assert {window.items for case in result.cases for window in case.repeats} == {3 * 5 * 6}
    sums = [case.facts.checksum for case in result.cases + reseeded.cases]
    assert sums[0] == sums[1] != sums[2] == sums[3]
    assert result.warnings == []


def test_vector_warns_when_the_backends_disagree():
    result = vector("Unseeded", workers=1)
    assert result.cases[0].facts.checksum != result.cases[1].facts.checksum
    assert "different results" in result.warnings[0]


def test_a_subprocess_that_dies_fails_its_case_alone():
    serial, spawned = vector("DiesInASubprocess", env_kwargs={"parent": os.getpid()}).cases
    assert (serial.status, spawned.status) == ("ok", "failed")
    assert "exited with status 3" in spawned.error


@pytest.mark.ray
@pytest.mark.slow
def test_the_table_counts_the_inserts_of_writers_in_ray(build):
    works = build(
        "replay", backend="ray", writers=2, capacities=100, priority_capacities=100,
        rollout_length=10,
    )  # fmt: skip
    assert counted(works["insert through Ray × 2, 100"]) == (3, 3 * 2 * 16 * 10)


@pytest.mark.ray
@pytest.mark.slow
def test_vector_does_the_same_work_in_ray():
    result = vector("Plain", backend="ray")
    assert result.cases[2].name == "Ray, 5 over 2"
    assert len({case.facts.checksum for case in result.cases} - {None}) == 1
    assert ({case.status for case in result.cases}, result.warnings) == ({"ok"}, [])
