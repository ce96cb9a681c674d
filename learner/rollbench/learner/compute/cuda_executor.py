"""Runs the learner's update on a GPU, as a CUDA graph with double-buffered transfers."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch

from rollbench.core.data.spaces import Floats
from rollbench.core.metrics.device import Compute, DeviceReport
from rollbench.learner.compute.block import Block
from rollbench.learner.compute.update import Update, warm_up


class _TransferSlot:
    """The buffers that carry one batch to the GPU: pinned host memory, and a copy on the device."""

    def __init__(self, inputs: Block) -> None:
        self.host = Block(inputs.layout, torch.device("cpu"), pinned=True)
        self.landing = torch.zeros_like(inputs.bytes)
        self.landed = torch.cuda.Event()
        self.used = 0


class CUDAExecutor:
    """Runs updates on a GPU, while a separate CUDA stream copies in the next batch.

    Batches alternate between two transfer slots. A slot's previous batch has always finished by the
    time the slot is written again, because only one batch may be staged while another runs.
    """

    def __init__(self, update: Update, compute: Compute) -> None:
        self._update, self._compute, self._device = update, compute, update.outputs.device
        self._transfers, self._stream = _streams(self._device)
        self._slot, self._other_slot = _TransferSlot(update.inputs), _TransferSlot(update.inputs)
        self._outputs = torch.zeros(len(update.outputs), pin_memory=True)
        self._started = torch.cuda.Event(enable_timing=True)
        # Waiting for this event sleeps instead of spinning.
        self._ended = torch.cuda.Event(enable_timing=True, blocking=True)
        self._busy_seconds = 0.0
        self._graph: torch.cuda.CUDAGraph | None = None
        self._eager_reason: str | None = "CUDA graphs are turned off"
        torch.cuda.synchronize(self._device)
        torch.cuda.empty_cache()  # free the memory pool of an earlier learner's CUDA graph
        torch.cuda.reset_peak_memory_stats(self._device)
        with torch.cuda.stream(self._stream), matmul_precision(compute.tf32):
            if compute.cuda_graph:
                warm_up(update, update.run)  # cuBLAS cannot initialise during a capture
                self._capture()
            warm_up(update, self._run)
        torch.cuda.synchronize(self._device)

    def host_block(self) -> Block:
        return self._slot.host

    def send(self, used: int) -> None:
        slot = self._slot
        slot.used = used
        with torch.cuda.stream(self._transfers):
            slot.landing[:used].copy_(slot.host.bytes[:used], non_blocking=True)
            slot.landed.record()

    def launch(self) -> None:
        slot = self._slot
        with torch.cuda.stream(self._stream):
            slot.landed.wait()
            self._started.record()
            self._update.inputs.bytes[: slot.used].copy_(slot.landing[: slot.used])
            self._run()
            self._outputs.copy_(self._update.outputs, non_blocking=True)
            self._ended.record()
        self._slot, self._other_slot = self._other_slot, slot

    def wait(self) -> Floats:
        self._ended.synchronize()
        self._busy_seconds += self._started.elapsed_time(self._ended) / 1000
        return self._outputs.numpy()

    def report(self) -> DeviceReport:
        return DeviceReport(
            "cuda",
            self._compute.threads,
            name=torch.cuda.get_device_name(self._device),
            cuda_graph=self._graph is not None,
            eager_reason=self._eager_reason,
            tf32=self._compute.tf32,
            precision=self._compute.precision,
            gpu_busy_seconds=self._busy_seconds,
            gpu_memory_bytes=torch.cuda.max_memory_reserved(self._device),
        )

    def _run(self) -> None:
        if self._graph is not None:
            self._graph.replay()
            return
        with matmul_precision(self._compute.tf32):
            self._update.run()

    def _capture(self) -> None:
        graph = torch.cuda.CUDAGraph()
        try:
            graph.capture_begin(capture_error_mode="thread_local")
            try:
                # Have torch reject any synchronisation before CUDA sees it, so that a failed
                # capture can still end cleanly.
                with synchronisation_forbidden():
                    self._update.run()
            finally:
                graph.capture_end()
        except RuntimeError as error:
            first_line = str(error.__context__ or error).partition("\n")[0]
            self._eager_reason = f"capture failed: {first_line}"
        else:
            self._graph, self._eager_reason = graph, None


@cache
def _streams(device: torch.device) -> tuple[torch.cuda.Stream, torch.cuda.Stream]:
    """Return the process's CUDA streams for transfers and for compute on this device.

    Successive learners share them, because cuBLAS keeps a workspace for every stream it has used.
    """
    return torch.cuda.Stream(device), torch.cuda.Stream(device)


@contextmanager
def matmul_precision(tf32: bool) -> Iterator[None]:
    """Allow or forbid TF32 in CUDA matrix products, convolutions and RNNs inside this context."""
    cudnn: Any = torch.backends.cudnn  # cuDNN uses TF32 by default
    backends = [torch.backends.cuda.matmul, cudnn.conv, cudnn.rnn]
    before = [backend.fp32_precision for backend in backends]
    for backend in backends:
        backend.fp32_precision = "tf32" if tf32 else "ieee"
    try:
        yield
    finally:
        for backend, precision in zip(backends, before, strict=True):
            backend.fp32_precision = precision


@contextmanager
def synchronisation_forbidden() -> Iterator[None]:
    """Make any torch operation that would wait for the GPU raise `RuntimeError`."""
    before = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Synchronization debug mode is a prototype")
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode(before)
