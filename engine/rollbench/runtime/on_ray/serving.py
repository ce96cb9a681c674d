"""Lets a worker serve the same calls to its own node by a socket, and to other nodes by Ray."""

import threading
from contextlib import suppress
from dataclasses import dataclass
from queue import SimpleQueue
from typing import Any, NamedTuple

import ray
from ray.exceptions import RayError

from rollbench.core.errors import BadInput, RunFailed, reporting_crashes
from rollbench.core.linux import IS_LINUX
from rollbench.runtime.calls.caller import Caller, LocalCaller, PendingCall
from rollbench.runtime.calls.requests import Reply, Request
from rollbench.runtime.calls.server import LocalServer
from rollbench.runtime.calls.shared_memory import SharedMemory
from rollbench.runtime.on_ray.process import RoleWorker, this_node
from rollbench.runtime.on_ray.protocol import pack, unpack


@dataclass(frozen=True)
class WorkerAddress:
    """Tells other workers how to reach a `ServingWorker` during one run."""

    node: str
    socket: str | None
    handle: Any

    def connect(self, memory: SharedMemory) -> Caller:
        """Return the cheapest caller that can reach the worker from this process."""
        if self.socket and self.node == this_node():
            return LocalCaller(self.socket, memory)
        return _RayCaller(self.handle)


class ServingWorker(RoleWorker):
    """A worker whose `handle` serves one call at a time, under `lock`.

    Each Ray call waits for its answer on a thread, which costs a third less than asyncio.
    """

    title: str  # what an error calls this process

    @classmethod
    def ray_options(cls, processes: int) -> dict[str, Any]:
        # Otherwise each thread keeps a heap of its own, as large as the batches that it saw.
        return {"runtime_env": {"env_vars": {"MALLOC_ARENA_MAX": "1"}}}

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self._server: LocalServer | None = None

    def handle(self, request: Request, method: str, arguments: tuple[Any, ...]) -> None:
        raise NotImplementedError

    def for_ray(self, reply: Reply) -> object:
        """Return a reply in the form in which Ray should send it."""
        return pack(reply)

    def start_serving(self, memory: SharedMemory) -> WorkerAddress:
        self.stop_serving()
        self._server = LocalServer(self._serve_request, self.lock, memory) if IS_LINUX else None
        handle = ray.get_runtime_context().current_actor
        return WorkerAddress(this_node(), self._server.name if self._server else None, handle)

    def stop_serving(self) -> None:
        if self._server:
            self._server.close()
            self._server = None

    def serve_remote(self, message: object) -> object:
        """Serve a call from another node."""
        replies: SimpleQueue[Reply] = SimpleQueue()
        # A table keeps what it is given, and a view would pin that in Ray's object store.
        method, arguments = unpack(message, copy=True)
        with self.lock:
            self._serve_request(Request(replies.put), method, arguments)
        return self.for_ray(replies.get())

    def _serve_request(self, request: Request, method: str, arguments: tuple[Any, ...]) -> None:
        try:
            with reporting_crashes(self.title):
                self.handle(request, method, arguments)
        except (BadInput, RunFailed) as error:
            request.send(Reply(None, error=error))
        request.begin_waiting()


class _RayCaller:
    def __init__(self, handle: Any) -> None:
        self._handle = handle

    def call(self, method: str, *arguments: object) -> PendingCall:
        return _RayCall(self._handle.serve_remote.remote(pack((method, arguments))))

    def close(self) -> None:
        pass


class _RayCall(NamedTuple):
    reference: Any

    def wait(self, seconds: float) -> bool:
        with suppress(RayError):  # `reply` raises it again
            return bool(ray.wait([self.reference], timeout=seconds)[0])
        return True

    def reply(self) -> Reply:
        try:
            reply: Reply = unpack(ray.get(self.reference))
        except RayError as error:
            raise ConnectionError(f"a call to another node failed: {error}") from None
        return reply.checked()
