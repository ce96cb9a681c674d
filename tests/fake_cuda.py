"""A stand-in for `torch.cuda`, with which the logic around CUDA graphs runs on a CPU."""

from collections import defaultdict
from contextlib import nullcontext
from weakref import WeakSet

import torch

from rollbench.core.models import cuda


def install(patch):
    """Replace streams and graphs, and return the list in which their calls are noted."""
    calls = []

    class Graph:
        def capture_begin(self, pool, capture_error_mode):
            calls.append("begin")

        def capture_end(self):
            calls.append("end")

        def replay(self):
            calls.append("replay")

    fakes = {
        "CUDAGraph": Graph,
        "Stream": lambda device: object(),
        "stream": nullcontext,
        "graph_pool_handle": object,
        "synchronize": lambda device: None,
        "empty_cache": lambda: calls.append("empty_cache"),
        "get_sync_debug_mode": lambda: 0,
        "set_sync_debug_mode": lambda mode: None,
    }
    for name, fake in fakes.items():
        patch.setattr(torch.cuda, name, fake)
    patch.setattr(torch.Tensor, "pin_memory", lambda tensor: tensor.clone())
    patch.setattr(cuda, "_streams", defaultdict(list))
    patch.setattr(cuda, "_recorders", WeakSet())
    return calls
