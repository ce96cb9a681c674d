"""The learner's device: what is asked of it, and what the learner reports of it."""

from dataclasses import dataclass
from typing import Literal

Precision = Literal["float32", "bf16"]


@dataclass(frozen=True)
class DeviceReport:
    device: str  # "cpu" or "cuda"
    threads: int
    name: str | None = None  # the GPU's model
    cuda_graph: bool = False
    eager_reason: str | None = None  # why a GPU update is not a CUDA graph
    tf32: bool = False
    gpu_busy_seconds: float | None = None  # time the GPU spent on updates, by CUDA events
    gpu_memory_bytes: int | None = None  # the allocator's peak reservation
    cpu_reason: str | None = None  # why `--device auto` left a GPU that is present unused
    precision: Precision = "float32"
    kernel: str | None = None  # what multiplies matrices on a CPU, such as "compiled for avx2"


@dataclass(frozen=True)
class Compute:
    """Where and how the learner computes. `tf32` and `precision` change the arithmetic."""

    device: Literal["auto", "cpu", "cuda"] = "cpu"
    threads: int = 1
    tf32: bool = False
    cuda_graph: bool = True
    precision: Precision = "float32"
