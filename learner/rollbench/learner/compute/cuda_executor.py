"""Runs the learner's update on a GPU, as a CUDA graph with double-buffered transfers."""

from functools import cache

import torch

from rollbench.core.data.spaces import Floats
from rollbench.core.metrics.device import Compute, DeviceReport
from rollbench.core.models.cuda import CaptureFailed, GraphRecorder, matmul_precision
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
        self._recorder = GraphRecorder(self._device)
        self._transfers, self._stream = _transfer_stream(self._device), self._recorder.stream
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
                warm_up(update, update.run)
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
        try:
            self._graph, _ = self._recorder.capture(self._update.run)
        except CaptureFailed as error:
            self._eager_reason = f"capture failed: {error}"
        else:
            self._eager_reason = None


@cache
def _transfer_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)
