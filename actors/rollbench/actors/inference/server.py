"""The inference server, which gathers the requests of many actors into one call of the network."""

import hashlib
import math
import mmap
import os
import pickle
import select
import socket
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from rollbench.actors.inference.batching import CallCost
from rollbench.actors.inference.buffers import OPENING, REPLY, REQUEST, Buffers, Subscription
from rollbench.core.data.weights import Weights
from rollbench.core.linux.sockets import Listener
from rollbench.core.metrics.timers import PhaseTimer, Usage
from rollbench.core.models.policy import BatchNetwork, PolicySpec

_SMOOTHING = 0.25  # the weight of the latest step in an actor's mean time between requests


@dataclass(eq=False)
class _Client:
    socket: socket.socket
    buffers: Buffers
    network: BatchNetwork
    key: bytes | None  # identifies its fixed weights, or is None for the learner's
    asked: float = 0.0  # when it sent its latest request
    answered: float = math.inf  # when it got its latest reply
    step_seconds: float = 0.0  # its usual time from a reply to its next request


class InferenceServer:
    """Serves the actors on this host. Call `serve` again and again, on one thread.

    `network` follows the learner: when an actor asks for a version that it does not have yet, it
    loads `newest_weights()`. `build` makes a further network for actors that bring fixed weights.
    """

    def __init__(
        self,
        network: BatchNetwork,
        cost: CallCost,
        newest_weights: Callable[[], Weights],
        build: Callable[[PolicySpec], BatchNetwork],
        timer: PhaseTimer,
    ) -> None:
        self.turns = 0  # grows with each call of `serve`, for a watchdog
        self._network, self._cost, self._timer = network, cost, timer
        self._newest_weights, self._build = newest_weights, build
        self._listener = Listener()
        self.name, self._epoll = self._listener.name, self._listener.epoll
        self._unopened: dict[int, socket.socket] = {}
        self._clients: dict[int, _Client] = {}
        self._waiting: list[_Client] = []
        self._needed_version = -1
        self._rows = self._batches = self._requests = 0
        self._queue_seconds = 0.0

    def serve(self, seconds: float) -> None:
        """Wait up to `seconds` for a request, gather others that are due soon, and run them."""
        self.turns += 1
        self._receive(seconds)
        began = time.monotonic()
        while 0 < len(self._waiting) < len(self._clients):
            left = self._deadline(began) - time.monotonic()
            # epoll would round so short a timeout up to a millisecond, and select does not.
            if left <= 0 or not select.select([self._epoll], [], [], left)[0]:
                break
            self._receive(0)
        self._timer.lap("blocked")
        if not self._waiting:
            return
        if self._needed_version > self._network.version:
            self._network.load(self._newest_weights())
        waiting, self._waiting = self._waiting, []
        for network in {id(client.network): client.network for client in waiting}.values():
            self._run(network, [client for client in waiting if client.network is network])

    def usage(self) -> Usage:
        """Return the server's timers, with its counts of batches, requests and queueing time."""
        counts = {
            "batches": self._batches,
            "requests": self._requests,
            "queue_seconds": self._queue_seconds,
        }
        return replace(self._timer.usage(self._rows), counts=counts)

    def close(self) -> None:
        sockets = [*self._unopened.values(), *(each.socket for each in self._clients.values())]
        for each in sockets:
            each.close()
        self._listener.close()
        self._clients.clear()

    def _deadline(self, began: float) -> float:
        waiting = set(self._waiting)
        rows = sum(len(client.buffers.outputs) for client in waiting)
        # An actor that is long overdue is handing off a rollout, or waiting for a permit.
        expected = (
            due
            for client in self._clients.values()
            if client not in waiting
            and (due := client.answered + client.step_seconds) > began - self._cost.fixed
        )
        return self._cost.wait_until(began, rows, expected)

    def _receive(self, seconds: float) -> None:
        for descriptor, _ in self._epoll.poll(seconds):
            if client := self._clients.get(descriptor):
                self._read_request(client)
            elif descriptor in self._unopened:
                self._open(self._unopened.pop(descriptor))
            elif peer := self._listener.accept():
                self._unopened[peer.fileno()] = peer

    def _open(self, peer: socket.socket) -> None:
        """Map the block of memory that a new client has sent, and find the network for it."""
        message, descriptors, _, _ = socket.recv_fds(peer, OPENING.size, 1)
        if not descriptors:  # it was killed as it connected
            self._epoll.unregister(peer)
            peer.close()
            return
        memory = mmap.mmap(descriptors[0], 0)
        os.close(descriptors[0])
        subscription: Subscription = pickle.loads(memory[OPENING.unpack(message)[0] :])
        network, key = self._network, None
        if (weights := subscription.weights) is not None:
            key = hashlib.sha256(subscription.spec.summary.encode() + weights.flat.data).digest()
            network = self._fixed_network(key, subscription.spec, weights)
        self._clients[peer.fileno()] = _Client(peer, Buffers(subscription, memory), network, key)

    def _fixed_network(self, key: bytes, spec: PolicySpec, weights: Weights) -> BatchNetwork:
        """Return one network for all the clients that bring the same weights, to batch them."""
        for client in self._clients.values():
            if client.key == key:
                return client.network
        network = self._build(spec)
        network.load(weights)
        return network

    def _read_request(self, client: _Client) -> None:
        try:
            request = client.socket.recv(REQUEST.size)
        except ConnectionError:
            request = b""
        if not request:
            self._epoll.unregister(client.socket)
            del self._clients[client.socket.fileno()]
            client.socket.close()
            self._waiting = [each for each in self._waiting if each is not client]
            return
        oldest_version, client.asked = REQUEST.unpack(request)
        if client.key is None:
            self._needed_version = max(self._needed_version, oldest_version)
        if client.asked > client.answered:
            # A pause between two rollouts must not make the actor's next steps look slow.
            seconds = min(
                client.asked - client.answered, 2 * client.step_seconds + self._cost.fixed
            )
            client.step_seconds += _SMOOTHING * (seconds - client.step_seconds)
        self._waiting.append(client)

    def _run(self, network: BatchNetwork, clients: list[_Client]) -> None:
        began, first = time.monotonic(), clients[0].buffers
        observations, states = first.observations, first.states if first.states.size else None
        if len(clients) > 1:
            observations = np.concatenate([client.buffers.observations for client in clients])
            if states is not None:
                states = np.concatenate([client.buffers.states for client in clients])
        self._timer.lap("transport")
        outputs, next_states = network(observations, states)
        self._timer.lap("inference")
        reply, start, now = REPLY.pack(network.version), 0, time.monotonic()
        queued = 0.0
        for client in clients:
            buffers = client.buffers
            queued += began - client.asked
            rows = slice(start, start := start + len(buffers.outputs))
            buffers.outputs[:] = outputs[rows]
            buffers.log_std[:] = network.log_std
            if next_states is not None:
                buffers.next_states[:] = next_states[rows]
            client.answered = now
            try:
                client.socket.send(reply)
            except ConnectionError:
                continue  # the actor has died, and the next read removes it
        self._timer.note("served", len(observations), queued / len(clients))
        self._rows += len(observations)
        self._batches += 1
        self._requests += len(clients)
        self._queue_seconds += queued
        self._timer.lap("transport")
