"""A GPU that torch cannot use, faked: the learner takes the CPU, and the user is told why."""

import warnings

import pytest
import torch

from rollbench import bench
from rollbench.core.process import gpus
from rollbench.learner.compute import device

SMALL = {"backend": "serial", "actors": 1, "envs_per_actor": 2, "batch_size": 32}
NO_KERNEL = "CUDA error: no kernel image is available for execution on the device"
OLD_DRIVER = "The NVIDIA driver on your system is too old (found version 12040)"


def old_gpu(patch):
    ones = torch.ones

    def failing_on_cuda(*shape, **options):
        if options.get("device") == "cuda":
            raise RuntimeError(f"{NO_KERNEL}\nFor debugging consider passing")
        return ones(*shape, **options)

    patch.setattr(torch.cuda, "is_available", lambda: True)
    patch.setattr(torch, "ones", failing_on_cuda)


def old_driver(patch):
    once = [f"CUDA initialization: {OLD_DRIVER}. Please update your GPU driver"]

    def is_available():
        if once:
            warnings.warn(once.pop(), stacklevel=1)
        return False

    patch.setattr(torch.cuda, "is_available", is_available)


def cpu_build(patch):
    patch.setattr(torch.version, "cuda", None)


@pytest.fixture(autouse=True)
def v100(monkeypatch):
    monkeypatch.setattr(gpus, "gpu_names", lambda: ["Tesla V100"])
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    device._cuda_problem.cache_clear()
    yield
    device._cuda_problem.cache_clear()


def sweep(**options):
    return bench.sweep("CartPole-v1", seconds=1e-9, repeats=2, **SMALL, **options)


@pytest.mark.parametrize(
    ("fake", "cause"), [(old_gpu, NO_KERNEL), (old_driver, OLD_DRIVER), (cpu_build, "without CUDA")]
)
def test_auto_takes_the_cpu_with_one_warning_and_cuda_is_refused(fake, cause, monkeypatch):
    fake(monkeypatch)
    result = sweep()
    assert {repeat.device.device for repeat in result.points[0].repeats} == {"cpu"}
    (warning,) = (each for each in result.warnings if "on the CPU" in each)
    assert "Tesla V100" in warning and warning.endswith(cause)
    with pytest.raises(bench.BadInput) as refusal:
        device.resolve_device("cuda")
    assert cause in str(refusal.value)


def test_training_stores_the_reason_and_reports_it(monkeypatch, tmp_path):
    old_gpu(monkeypatch)
    bench.train("CartPole-v1", max_steps=1, eval_episodes=1, out=tmp_path, **SMALL)
    stored = bench.load(tmp_path)
    assert NO_KERNEL in stored.training.device.cpu_reason
    assert NO_KERNEL in " ".join(bench.render(stored).split())
    assert NO_KERNEL in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(("choice", "present"), [("cpu", ["Tesla V100"]), ("auto", [])])
def test_nothing_is_said_if_the_cpu_was_asked_for_or_is_all_there_is(choice, present, monkeypatch):
    cpu_build(monkeypatch)
    monkeypatch.setattr(gpus, "gpu_names", lambda: present)
    result = sweep(device=choice)
    assert result.points[0].repeats[0].device.cpu_reason is None
    assert not any("on the CPU" in each for each in result.warnings)


@pytest.mark.parametrize("code", [2, 46])
def test_a_busy_gpu_is_an_error_so_that_no_one_process_falls_back_to_the_cpu(code, monkeypatch):
    def busy(*shape, **options):
        error = torch.AcceleratorError("CUDA error: device(s) is/are busy or unavailable")
        error.error_code = code
        raise error

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", busy)
    with pytest.raises(bench.BadInput, match=r"full or in exclusive use \(CUDA error: device"):
        device.resolve_device("auto")
    assert device.resolve_device("cpu").type == "cpu"
