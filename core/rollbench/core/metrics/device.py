"""The device settings that the learner is given, and its report of the device that it used."""

from dataclasses import dataclass
from typing import Literal

Precision = Literal["float32", "bf16"]


@dataclass(frozen=True)
class DeviceReport:
    """The device that the learner computed on, and how it was used."""

    device: str
    """The kind of device: `cpu` or `cuda`."""
    threads: int
    """The number of CPU threads that the learner computed with."""
    name: str | None = None
    """The GPU's model name, or null on a CPU."""
    cuda_graph: bool = False
    """Whether the update ran as a CUDA graph."""
    eager_reason: str | None = None
    """Why the update on a GPU did not run as a CUDA graph, or null if it did or no GPU was used."""
    tf32: bool = False
    """Whether matrix products on the GPU were allowed to use TF32."""
    gpu_busy_seconds: float | None = None
    """The seconds that the GPU spent on updates, measured with CUDA events, or null on a CPU."""
    gpu_memory_bytes: int | None = None
    """The most GPU memory that torch's allocator reserved, in bytes, or null on a CPU."""
    cpu_reason: str | None = None
    """Why `--device auto` did not use a GPU that is present, or null if no GPU was passed over."""
    precision: Precision = "float32"
    """The precision of the learner's arithmetic: `float32` or `bf16`."""
    kernel: str | None = None
    """The code that multiplied matrices on a CPU, such as "compiled for avx2", or null on a GPU or
    if it was not recorded.
    """


@dataclass(frozen=True)
class Compute:
    """The settings for where and how the learner computes.

    Unlike the other fields, `tf32` and `precision` change the numerical results.
    """

    device: Literal["auto", "cpu", "cuda"] = "cpu"
    threads: int = 1
    tf32: bool = False
    cuda_graph: bool = True
    precision: Precision = "float32"
