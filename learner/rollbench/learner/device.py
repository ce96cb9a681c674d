"""Finding the device that the learner computes on."""

import torch

from rollbench.core.errors import BadInput


def gpu_names() -> list[str]:
    """The GPUs that torch can use."""
    if not torch.cuda.is_available():
        return []
    return [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())]


def resolve_device(choice: str) -> torch.device:
    if choice != "cpu" and torch.cuda.is_available():
        return torch.device("cuda", torch.cuda.current_device())
    if choice == "cuda":
        reason = (
            "torch finds none (check nvidia-smi and CUDA_VISIBLE_DEVICES)"
            if torch.version.cuda
            else f"torch {torch.__version__} was built without CUDA"
        )
        raise BadInput(f"--device cuda needs an NVIDIA GPU, but {reason}. Use --device cpu.")
    return torch.device("cpu")
