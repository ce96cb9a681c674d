"""Tests the learner on a GPU against the learner on the CPU."""

import gc
from dataclasses import replace

import numpy as np
import pytest
import torch

from rollbench.core.metrics.device import Compute
from rollbench.core.models.cuda import synchronisation_forbidden
from rollbench.learner.compute.device import gpu_names
from rollbench.learner.ppo.update import PPOUpdate
from tests.learner.cases import (
    ALL_CASES,
    CASES,
    ENCODER_CASES,
    assert_alike,
    batches,
    build_learner,
    train,
    train_overlapped,
)

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device"),
]

GRAPH, EAGER = Compute("cuda"), Compute("cuda", cuda_graph=False)


def outcomes(case, compute, plain=False):
    learner = build_learner(*ALL_CASES[case], compute, 0, plain)
    assert learner.report().cuda_graph == (compute.device == "cuda" and compute.cuda_graph)
    return [train(learner, batch) for batch in batches(case)]


@pytest.mark.parametrize("case", CASES)
def test_graph_equals_eager_equals_cpu(case):
    graph, cpu = outcomes(case, GRAPH), outcomes(case, Compute(), plain=True)
    assert_alike(graph, outcomes(case, EAGER), 1e-6)
    assert_alike(graph, cpu, 1e-4)
    assert_alike(outcomes(case, GRAPH, plain=True), cpu, 1e-4)


@pytest.mark.parametrize("case", ENCODER_CASES)
def test_an_encoder_is_captured_and_equals_the_cpu(case):
    # cuDNN sums in no fixed order, and Adam magnifies the rounding of a gradient near zero.
    cpu = outcomes(case, Compute())
    assert_alike(outcomes(case, GRAPH), cpu, 3e-3)
    assert_alike(outcomes(case, EAGER), cpu, 3e-3)


@pytest.mark.parametrize("delayed", ["_stream", "_transfers"])
@pytest.mark.parametrize("case", ["ppo-image", "sac"])
def test_double_buffering_is_correct_when_either_stream_runs_late(case, delayed):
    expected = outcomes(case, GRAPH)
    learner = build_learner(*CASES[case], GRAPH, 0)
    stage = learner.stage

    def stage_late(batch):
        with torch.cuda.stream(getattr(learner._executor, delayed)):
            torch.cuda._sleep(50_000_000)
        stage(batch)

    learner.stage = stage_late
    assert_alike(train_overlapped(learner, batches(case)), expected)


@pytest.mark.parametrize("compute", [GRAPH, EAGER], ids=["graph", "eager"])
@pytest.mark.parametrize("case", ["ppo", "ppo-gaussian", "sac"])
def test_only_finish_waits_for_the_gpu(case, compute):
    learner = build_learner(*CASES[case], compute, 0)
    first, second, *_ = batches(case)
    with synchronisation_forbidden():
        learner.stage(first)
        learner.launch()
        learner.stage(second)
        with pytest.raises(RuntimeError, match="synchroniz"):
            learner.update.outputs[0].item()
    assert learner.finish().weights.version == 1


def test_an_update_that_cannot_be_captured_runs_eagerly_and_says_why(monkeypatch):
    expected, run = outcomes("ppo", GRAPH), PPOUpdate.run
    with monkeypatch.context() as patch:
        patch.setattr(PPOUpdate, "run", lambda self: (run(self), self.outputs[0].item()))
        learner = build_learner(*CASES["ppo"], GRAPH, 0)
        assert not learner.report().cuda_graph
        assert "capture failed: called a synchronizing" in learner.report().eager_reason
        assert_alike([train(learner, batch) for batch in batches("ppo")], expected, 1e-6)
    assert_alike(outcomes("ppo", GRAPH), expected)


def test_tf32_is_used_only_when_asked_for():
    spec, settings = CASES["sac"]
    spec, batch = replace(spec, hidden=(256, 256)), batches("sac")[0]
    learners = [build_learner(spec, settings, c, 0) for c in (replace(GRAPH, tf32=True), GRAPH)]
    assert [learner.report().tf32 for learner in learners] == [True, False]
    exact = train(build_learner(spec, settings, Compute(), 0), batch).errors[: settings.batch_size]
    rough, fine = (np.abs(train(x, batch).errors[: len(exact)] - exact).max() for x in learners)
    assert 10 * fine < rough < 1e-2


def test_the_report_counts_busy_time_and_memory_does_not_grow_with_learners():
    def report():
        gc.collect()
        learner = build_learner(*CASES["sac"], Compute("auto"), 0)
        assert learner.report().gpu_busy_seconds == 0
        train(learner, batches("sac")[0])
        return learner.report()

    first, *_, last = (report() for _ in range(8))
    assert (last.device, last.name) == ("cuda", gpu_names()[0])
    assert last.gpu_busy_seconds > 0
    assert 0 < last.gpu_memory_bytes <= first.gpu_memory_bytes
