"""`gpu_names` lists the visible GPUs. NVML is replaced by fakes."""

import pynvml
import pytest

from rollbench.core.process.gpus import gpu_names

UUIDS = ["GPU-aa11", None, "GPU-cc33"]  # The second GPU is broken.
NAMES = {"GPU-aa11": "T4", "GPU-cc33": "A100", "MIG-dd44": "A100 MIG 1g.5gb"}


@pytest.fixture(autouse=True)
def nvml(monkeypatch):
    def handle(uuid):
        if uuid not in NAMES:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_FOUND)
        return uuid

    for name, fake in {
        "nvmlInit": lambda: None,
        "nvmlShutdown": lambda: None,
        "nvmlDeviceGetCount": lambda: len(UUIDS),
        "nvmlDeviceGetHandleByIndex": lambda index: handle(UUIDS[index]),
        "nvmlDeviceGetHandleByUUID": handle,
        "nvmlDeviceGetUUID": lambda uuid: uuid,
        "nvmlDeviceGetName": NAMES.get,
    }.items():
        monkeypatch.setattr(pynvml, name, fake)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


def test_a_broken_gpu_does_not_hide_the_others():
    assert gpu_names() == ["T4", "A100"]


@pytest.mark.parametrize(
    ("visible", "names"),
    [
        ("2, 0", ["A100", "T4"]),
        ("GPU-cc33", ["A100"]),
        ("GPU-cc,GPU-aa", ["A100", "T4"]),
        ("MIG-dd44", ["A100 MIG 1g.5gb"]),
        ("GPU-ee55", []),
        ("0,-1,2", ["T4"]),
        ("7,0", []),
        ("", []),
    ],
)
def test_the_visible_gpus_are_named_in_cudas_order(visible, names, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert gpu_names() == names


def test_without_a_driver_there_are_none(monkeypatch):
    def no_library():
        raise pynvml.NVMLError(pynvml.NVML_ERROR_LIBRARY_NOT_FOUND)

    monkeypatch.setattr(pynvml, "nvmlInit", no_library)
    assert gpu_names() == []
