"""The workers that the micro benchmarks compare: an object in this process or in a child process.

`rollbench.runtime.on_ray.worker` has a third kind, which hosts the object in a Ray actor.
"""

import multiprocessing
import subprocess
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from typing import Any, Literal, Protocol

from threadpoolctl import threadpool_limits

from rollbench.core.process.isolation import Subprocess, serve

StartMethod = Literal["spawn", "forkserver"]


class BenchWorker(Protocol):
    """A host for one benchmarked object. It builds the object, runs its methods and closes it."""

    def send(self, method: str, *arguments: object) -> None:
        """Request a call of one of the object's methods, without waiting for the result."""

    def receive(self) -> Any:
        """Wait for the oldest unread result. The first is None, and means the object is built."""


class LocalWorker:
    """A worker that keeps its object in this process, and runs each call as soon as it is sent."""

    def __init__(self, build: Callable[[], Any]) -> None:
        self._object = build()
        self._replies: deque[object] = deque([None])

    def send(self, method: str, *arguments: object) -> None:
        self._replies.append(getattr(self._object, method)(*arguments))

    def receive(self) -> Any:
        return self._replies.popleft()

    def close(self) -> None:
        self._object.close()


class ProcessWorker(Subprocess):
    """A worker that keeps its object in a child process that `multiprocessing` starts.

    The rest of rollbench starts a plain interpreter instead. This benchmark uses `multiprocessing`
    on purpose, because `--start-method` lets the user measure its start methods.
    """

    def __init__(self, build: Callable[[], Any], start_method: StartMethod) -> None:
        start = partial(_MultiprocessingChild, start_method)
        super().__init__("a benchmark worker", partial(_build_single_threaded, build), start)
        self.start_building()

    def close(self) -> None:
        self.stop()


class _MultiprocessingChild:
    """A `multiprocessing` process with the `pid` and `wait` of a `subprocess.Popen`."""

    def __init__(self, start_method: StartMethod, connection: Connection) -> None:
        context: Any = multiprocessing.get_context(start_method)
        self._process = context.Process(target=_serve_then_close, args=(connection,))
        self._process.start()
        self.pid: int = self._process.pid

    def wait(self, timeout: float | None = None) -> int:
        self._process.join(timeout)
        if self._process.exitcode is None:
            raise subprocess.TimeoutExpired(self._process.name, timeout or 0)
        return int(self._process.exitcode)


def _build_single_threaded(build: Callable[[], object]) -> object:
    """Build the object, and then limit the numerical libraries that it loaded to one thread."""
    built = build()
    threadpool_limits(1)
    return built


def _serve_then_close(connection: Connection) -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    if (hosted := serve(connection, parent.is_alive)) is not None:
        with suppress(Exception):  # The pipe is closed, so an error cannot be reported.
            hosted.close()
