"""Runs an inference server on a thread of the test's own process."""

import threading
from contextlib import closing, contextmanager

import numpy as np
import torch

from rollbench.actors.inference.batching import CallCost
from rollbench.actors.inference.buffers import ServerAddress
from rollbench.actors.inference.client import InferenceClient
from rollbench.actors.inference.server import InferenceServer
from rollbench.actors.inference.torch_network import TorchNetwork
from rollbench.core.data.weights import Weights
from rollbench.core.metrics.device import Compute
from rollbench.core.metrics.timers import PhaseTimer
from rollbench.core.models.encoder import build_encoder, constants, trained

NO_WAITING = CallCost(0.0, 0.0)


def on_cpu(spec):
    return TorchNetwork(spec, torch.device("cpu"), Compute("cpu"))


def random_weights(spec, version=0):
    flat = np.random.default_rng(version).normal(0, 0.2, spec.size).astype(np.float32)
    arrays = spec.unpack(flat)
    arrays.shift[:] /= 10
    arrays.scale[:] = 20 * np.abs(arrays.scale)  # so that small observations sway the actions
    if spec.encoder:  # an encoder gets values that it could really have, from a seed of its own
        module = build_encoder(spec.encoder, spec.spaces.observations.parts, seed=version + 1)
        tensors = trained(module) + constants(module)
        arrays.encoder[:] = torch.cat([each.detach().flatten().float() for each in tensors])
    return Weights(version, flat)


def version_only(version):
    return Weights(version, np.empty(0, np.float32))


def server_for(spec, published, cost=NO_WAITING):
    """Build a server whose learner's newest weights are the last in the list `published`."""
    return InferenceServer(on_cpu(spec), cost, lambda: published[-1], on_cpu, PhaseTimer())


@contextmanager
def running(server):
    stop = threading.Event()

    def serve():
        while not stop.is_set():
            server.serve(0.01)

    with closing(server):
        (thread := threading.Thread(target=serve)).start()
        try:
            yield ServerAddress("here", server.name)
        finally:
            stop.set()
            thread.join()


def client_of(address, patience=30):
    return InferenceClient("here", lambda: address, patience)
