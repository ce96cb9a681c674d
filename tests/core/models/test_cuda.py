"""Tests the capture of CUDA graphs against a stand-in, and the TF32 flags, which need no GPU."""

import pytest
import torch
from torch import backends

from rollbench.core.models.cuda import CaptureFailed, GraphRecorder, matmul_precision
from tests import fake_cuda

CPU = torch.device("cpu")
ON_GPU = (backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn)


@pytest.fixture
def calls(monkeypatch):
    return fake_cuda.install(monkeypatch)


def test_the_cache_is_emptied_just_before_a_capture(calls):
    GraphRecorder(CPU).capture(lambda: calls.append("run"))
    assert calls == ["empty_cache", "begin", "run", "end"]


def test_a_failed_capture_is_ended_and_gives_the_first_line_of_its_cause(calls):
    def run():
        raise RuntimeError("called a synchronizing CUDA operation\nFor debugging")

    with pytest.raises(CaptureFailed, match=r"^called a synchronizing CUDA operation$"):
        GraphRecorder(CPU).capture(run)
    assert calls[-1] == "end"


def test_a_stream_is_reused_only_once_its_recorder_is_gone(calls):
    first, second = GraphRecorder(CPU), GraphRecorder(CPU)
    assert first.stream != second.stream
    stream, first.cycle = first.stream, first
    del first
    assert GraphRecorder(CPU).stream == stream


def flags():
    """Return every flag's value, or None for an old one that torch refuses to read."""
    values = [each.fp32_precision for each in (*ON_GPU, backends.mkldnn.matmul)]
    for read in (
        torch.get_float32_matmul_precision,
        lambda: backends.cuda.matmul.allow_tf32,
        lambda: backends.cudnn.allow_tf32,
    ):
        try:
            values.append(read())
        except RuntimeError:
            values.append(None)
    return values


USERS_CHOICES = {
    "nothing": lambda: None,
    "old matmul": lambda: setattr(backends.cuda.matmul, "allow_tf32", True),
    "old cudnn": lambda: setattr(backends.cudnn, "allow_tf32", False),
    "medium": lambda: torch.set_float32_matmul_precision("medium"),
    "new matmul": lambda: setattr(backends.cuda.matmul, "fp32_precision", "tf32"),
    "new conv": lambda: setattr(backends.cudnn.conv, "fp32_precision", "ieee"),
}


@pytest.mark.parametrize("tf32", [False, True])
@pytest.mark.parametrize("choice", USERS_CHOICES)
def test_old_and_new_tf32_flags_agree_whatever_the_user_set_and_are_restored(choice, tf32):
    at_first = flags()
    with matmul_precision(not tf32):  # this undoes the user's choice after the test
        USERS_CHOICES[choice]()
        before = flags()
        with matmul_precision(tf32):
            precision, old = ("tf32", "high") if tf32 else ("ieee", "highest")
            assert flags() == [precision] * 4 + [old, tf32, tf32]
            with backends.cudnn.flags(enabled=False):  # this reads an old flag
                pass
        assert flags()[:4] == before[:4]
        assert None in before or flags() == before
    assert flags() == at_first
