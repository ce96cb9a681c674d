"""Captures CUDA graphs and sets the precision of a GPU, for both the learner and inference."""

import gc
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar
from weakref import WeakSet

import torch

Result = TypeVar("Result")


class CaptureFailed(Exception):
    """The work cannot run as a CUDA graph. The message is torch's reason."""


class GraphRecorder:
    """Captures CUDA graphs that run one at a time, and so share a stream and a pool of memory.

    When torch destroys a graph, it frees the cuBLAS workspace of the stream that the graph was
    captured on, although other graphs may still use it. So a recorder keeps all of its graphs for
    as long as it lives, and no other live recorder has its stream.
    """

    def __init__(self, device: torch.device) -> None:
        gc.collect()  # frees the streams and graphs of recorders that are no longer used
        taken = [recorder.stream for recorder in _recorders]
        # Streams are reused, because cuBLAS keeps a workspace for every stream that it has used.
        if all(stream in taken for stream in _streams[device]):
            _streams[device].append(torch.cuda.Stream(device))
        self.stream: torch.cuda.Stream = next(s for s in _streams[device] if s not in taken)
        self._device, self._pool = device, torch.cuda.graph_pool_handle()
        self._graphs: list[torch.cuda.CUDAGraph] = []
        _recorders.add(self)

    def capture(self, run: Callable[[], Result]) -> tuple[torch.cuda.CUDAGraph, Result]:
        """Return a graph of the work in `run`, and the result into which each replay writes.

        Warm the work up on `stream` first, because cuBLAS cannot initialise during a capture.
        After `CaptureFailed`, neither this recorder nor its earlier graphs may be used.
        """
        torch.cuda.synchronize(self._device)
        torch.cuda.empty_cache()  # a graph cannot use the memory that the warm-up left cached
        graph = torch.cuda.CUDAGraph()
        try:
            with torch.cuda.stream(self.stream):
                graph.capture_begin(self._pool, capture_error_mode="thread_local")
                try:
                    # Have torch reject any synchronisation before CUDA sees it, so that a failed
                    # capture can still end cleanly.
                    with synchronisation_forbidden():
                        result = run()
                finally:
                    graph.capture_end()
        except RuntimeError as error:
            raise CaptureFailed(str(error.__context__ or error).partition("\n")[0]) from None
        self._graphs.append(graph)
        return graph, result


_recorders: WeakSet[GraphRecorder] = WeakSet()
_streams: dict[torch.device, list[torch.cuda.Stream]] = defaultdict(list)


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


@contextmanager
def matmul_precision(tf32: bool) -> Iterator[None]:
    """Allow or forbid TF32 in CUDA matrix products, convolutions and RNNs inside this context.

    torch has old and new flags for this, and raises if an old one is read while they disagree. A
    user's network may read or set either kind, so both are set here, and both are restored.
    """
    cudnn: Any = torch.backends.cudnn  # cuDNN uses TF32 by default
    mkldnn: Any = torch.backends.mkldnn
    on_gpu = [torch.backends.cuda.matmul, cudnn.conv, cudnn.rnn]
    new_flags = [(each, each.fp32_precision) for each in (*on_gpu, mkldnn.matmul)]
    old_matmul = _old_flag(torch.get_float32_matmul_precision, "highest")
    old_cudnn = _old_flag(lambda: cudnn.allow_tf32, True)
    # Setting an old flag overwrites new ones, so the old flags go first.
    torch.set_float32_matmul_precision("high" if tf32 else "highest")
    cudnn.allow_tf32 = tf32
    for backend in on_gpu:
        backend.fp32_precision = "tf32" if tf32 else "ieee"
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(old_matmul)
        cudnn.allow_tf32 = old_cudnn
        for backend, precision in new_flags:
            backend.fp32_precision = precision


def _old_flag(read: Callable[[], Result], default: Result) -> Result:
    try:
        return read()
    except RuntimeError:  # the user has set a new flag, and left the old one at its default
        return default
