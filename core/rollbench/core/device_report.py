"""What the learner says about the device it ran on."""

from dataclasses import dataclass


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
