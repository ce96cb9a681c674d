"""Chooses the learner's device, and explains why a GPU cannot be used."""

import warnings
from functools import cache

import torch
from llvmlite.binding import get_host_cpu_features

from rollbench.core.errors import BadInput
from rollbench.core.metrics.device import Precision
from rollbench.core.process import gpus

_BUSY = (2, 46)  # CUDA's error codes for a GPU that is full, and for one in exclusive use


def gpu_names() -> list[str]:
    """Return the names of the GPUs that torch can use."""
    if _cuda_problem():
        return []
    return [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())]


def resolve_device(choice: str) -> torch.device:
    if choice != "cpu" and not _cuda_problem():
        return torch.device("cuda", torch.cuda.current_device())
    if choice == "cuda":
        raise BadInput(
            f"--device cuda needs an NVIDIA GPU, but {_cuda_problem()}. Use --device cpu."
        )
    return torch.device("cpu")


def check_precision(device: torch.device, precision: Precision) -> None:
    if precision == "bf16" and not has_bf16(device):
        raise BadInput(
            f"--precision bf16 needs bfloat16 instructions, which the learner's "
            f"{'CPU' if device.type == 'cpu' else 'GPU'} lacks. Emulating them would be slower, so "
            "use --precision float32."
        )


def has_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return any(get_host_cpu_features().get(name) for name in ("avx512bf16", "amx-bf16", "bf16"))


def cpu_reason(choice: str) -> str | None:
    """Return why `--device auto` cannot use this host's GPU, or None if no GPU is left unused."""
    if choice == "auto" and (problem := _cuda_problem()) and (present := gpus.gpu_names()):
        return f"this host has a GPU ({present[0]}), but {problem}"
    return None


@cache  # torch warns about an old driver only on the first call
def _cuda_problem() -> str | None:
    """Return why torch cannot compute on a GPU, or None if a test kernel runs.

    `torch.cuda.is_available` is not enough, because it is true for a GPU that is too old for torch.

    A GPU that is merely busy raises `BadInput`. Other processes of the run may have got it first,
    so falling back would leave the baseline or the inference server alone on the CPU.
    """
    if not (torch.version.cuda or torch.version.hip):
        return f"torch {torch.__version__} was built without CUDA"
    this_torch = f"torch {torch.__version__} (CUDA {torch.version.cuda})"
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            if torch.cuda.is_available():
                torch.ones(1, device="cuda").add(1).item()
                return None
        except RuntimeError as error:
            if (
                isinstance(error, torch.OutOfMemoryError)
                or getattr(error, "error_code", 0) in _BUSY
            ):
                raise BadInput(
                    f"the GPU is full or in exclusive use ({_first_sentence(error)}). The learner, "
                    "the baseline and inference each open it from a process of their own. Free it "
                    "(see nvidia-smi), choose another with CUDA_VISIBLE_DEVICES, or use --device "
                    "cpu."
                ) from None
            return f"{this_torch} cannot run a kernel on it: {_first_sentence(error)}"
    if caught:
        return f"{this_torch} cannot start CUDA: {_first_sentence(caught[0].message)}"
    return "torch finds no GPU (check nvidia-smi and CUDA_VISIBLE_DEVICES)"


def _first_sentence(message: object) -> str:
    return str(message).strip().partition("\n")[0].partition(". ")[0]
