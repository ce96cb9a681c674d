"""Tests the `Learner` interface on the CPU."""

import sys
import threading
import time
import weakref
from dataclasses import replace

import numpy as np
import pytest
import torch

from rollbench.core.errors import BadInput, RunFailed
from rollbench.core.metrics.device import Compute
from rollbench.core.process.watchdog import Watchdog
from rollbench.learner.compute import compiled_programs, cpu_kernels
from rollbench.learner.compute.compiled_programs import CompiledProgram
from rollbench.learner.compute.cpu_kernels import CPUKernels
from rollbench.learner.compute.device import gpu_names
from rollbench.learner.compute.kernels import Kernels, run
from tests.learner.cases import (
    CASES,
    CPU,
    assert_alike,
    batches,
    build_learner,
    build_update,
    train,
    train_overlapped,
)

both = pytest.mark.parametrize("case", ["ppo", "sac"])


def outcomes(case, seed=0):
    learner = build_learner(*CASES[case], Compute(), seed)
    return [train(learner, batch) for batch in batches(case)]


@both
def test_a_seed_fixes_every_bit_without_the_global_generator(case):
    before = torch.get_rng_state()
    assert_alike(outcomes(case), outcomes(case))
    assert not np.array_equal(outcomes(case)[0].weights.flat, outcomes(case, 1)[0].weights.flat)
    assert torch.equal(before, torch.get_rng_state())


@both
def test_staging_during_an_update_changes_nothing(case):
    overlapped = train_overlapped(build_learner(*CASES[case], Compute(), 0), batches(case))
    assert_alike(overlapped, outcomes(case))
    assert [outcome.weights.version for outcome in overlapped] == [1, 2, 3, 4]


@both
def test_a_batch_may_be_read_only(case):
    batch = batches(case)[0]
    for array in (batch.weights, *vars(batch.rollout if case == "ppo" else batch).values()):
        for each in array.values() if isinstance(array, dict) else [array] * (array is not None):
            each.flags.writeable = False
    assert_alike([train(build_learner(*CASES[case], Compute(), 0), batch)], outcomes(case)[:1])


@both
def test_warming_up_leaves_no_trace(case):
    rng = np.random.default_rng(0)
    cold = build_update(*CASES[case], CPU, rng, CPUKernels())
    cold.write(batches(case)[0], cold.inputs, 0, rng)
    cold.run()
    warm = outcomes(case)[0]
    outputs = [warm.weights.flat, warm.errors, list(warm.diagnostics.values())]
    np.testing.assert_array_equal(np.concatenate(outputs), cold.outputs)


@pytest.mark.parametrize("case", ["ppo", "sac", "dqn"])
def test_a_second_thread_changes_no_bit_and_ends_with_its_learner(case, monkeypatch):
    monkeypatch.setattr(cpu_kernels, "_WORTH_A_THREAD", 1)
    before = set(threading.enumerate())
    learner = build_learner(*CASES[case], Compute(threads=2), 0)
    (helper,) = set(threading.enumerate()) - before
    assert_alike([train(learner, batch) for batch in batches(case)], outcomes(case))
    update = weakref.ref(learner.update)
    del learner
    assert update() is None, "a cycle keeps the buffers until the next collection"
    helper.join(30)
    assert not helper.is_alive()


@pytest.mark.parametrize("case", CASES)
def test_a_compiled_program_equals_its_calls_up_to_rounding(case, monkeypatch):
    compiled = outcomes(case)
    monkeypatch.setattr(CompiledProgram, "can_hold", lambda program: False)
    assert_alike(outcomes(case), compiled, 1e-5)


def test_work_comes_back_from_a_helper_that_has_not_started_it():
    kernels, release, ran_on = CPUKernels(threads=2), threading.Event(), []
    kernels._helper.executor.submit(release.wait, 30)
    program, out = [lambda: ran_on.append(threading.current_thread())], torch.zeros(2, 1, 3)
    run(kernels.together([program, program], work=10**9))
    run(kernels.twins(lambda lane: kernels.fill(out[lane], 7), work=10**9))
    release.set()
    assert ran_on == [threading.current_thread()] * 2 and (out == 7).all()


def test_two_threads_finish_both_programs_of_every_phase():
    kernels, out = CPUKernels(threads=2), torch.zeros(2, 64, 512)
    phases = [kernels.twins(lambda lane, n=n: kernels.fill(out[lane], n), 10**9) for n in range(3)]
    for number in range(3000):
        run(phases[number % 3])
        assert out[:, -1, -1].tolist() == [number % 3] * 2


def test_denormals_are_flushed_inside_an_update_only():
    learner, halves = build_learner(*CASES["ppo"], Compute(), 0), []
    learner.update.run = lambda steps: halves.append(sys.float_info.min / 2)
    train(learner, batches("ppo")[0])
    assert halves == [0]
    assert sys.float_info.min / 2 > 0


def test_calls_out_of_order_and_wrong_batches_are_refused():
    learner, batch = build_learner(*CASES["ppo"], Compute(), 0), batches("ppo")[0]
    for call in (learner.launch, learner.finish):
        with pytest.raises(RuntimeError, match="launch"):
            call()
    with pytest.raises(ValueError, match="exactly 90 rows"):
        learner.stage(replace(batch, rollout=batch.rollout.split(50)[0]))
    learner.stage(batch)
    with pytest.raises(RuntimeError, match="already staged"):
        learner.stage(batch)


@both
@pytest.mark.parametrize("column", ["obs", "rewards"])
def test_a_nan_fails_the_run(case, column):
    learner, batch = build_learner(*CASES[case], Compute(), 0), batches(case)[0]
    getattr(batch.rollout if case == "ppo" else batch, column).flat[7] = np.nan
    with pytest.raises(RunFailed, match="update 1 produced NaN or infinite"):
        train(learner, batch)


def test_without_a_gpu_auto_is_the_cpu_and_cuda_is_refused(monkeypatch):
    monkeypatch.setattr(
        "rollbench.learner.compute.device._cuda_problem", lambda: "torch finds no GPU"
    )
    monkeypatch.setattr("rollbench.core.process.gpus.gpu_names", list)
    assert gpu_names() == []
    assert build_learner(*CASES["ppo"], Compute("auto"), 0).report().device == "cpu"
    with pytest.raises(BadInput, match="--device cuda needs an NVIDIA GPU"):
        build_learner(*CASES["ppo"], Compute("cuda"), 0)


def test_a_slow_compilation_of_the_helpers_loop_is_not_taken_for_a_hang(monkeypatch):
    compiled_on = []

    def serve(mailbox):
        if not compiled_on:
            compiled_on.append(threading.current_thread())
            until = time.monotonic() + 0.5
            while time.monotonic() < until:
                pass

    monkeypatch.setattr(compiled_programs, "_serve", serve)
    with Watchdog(0.02) as watchdog, watchdog.updating():
        CPUKernels(threads=2)
    assert compiled_on == [threading.current_thread()]


class OnlyMeta(torch.overrides.TorchFunctionMode):
    """Fails any torch call that is passed a tensor which is not on the meta device.

    The meta device alone would accept a CPU scalar, whose value a CUDA graph would freeze.
    """

    def __torch_function__(self, function, types, args=(), kwargs=None):
        for argument in (*args, *(kwargs or {}).values()):
            assert not isinstance(argument, torch.Tensor) or argument.is_meta, function
        if function is torch._fused_adam_:  # it has no meta kernel; the GPU tests cover it
            return None
        return function(*args, **(kwargs or {}))


@pytest.mark.parametrize("kernels", [Kernels(), None], ids=["fast", "plain"])
@pytest.mark.parametrize(
    "case", ["ppo-image", "ppo-gaussian", "ppo-masked", "sac-one-hot", "sac-nested"]
)
def test_an_update_reads_no_value_and_uses_no_cpu_tensor(case, kernels):
    """A meta tensor has no data, so any call that would synchronise with a GPU raises."""
    update = build_update(*CASES[case], torch.device("meta"), np.random.default_rng(0), kernels)
    with OnlyMeta():
        update.run()
