"""An object whose methods are called from here, wherever it lives."""

import multiprocessing
import signal
from collections import deque
from collections.abc import Callable
from contextlib import closing, suppress
from multiprocessing.connection import Connection
from typing import Any, Literal, Protocol

from threadpoolctl import threadpool_limits

from rollbench.core.errors import BadInput, RunFailed, reporting_crashes

_CLOSE_SECONDS = 5


class BenchWorker(Protocol):
    """Builds its object in the background, and calls its `close` at the end."""

    def send(self, method: str, *arguments: object) -> None:
        """Ask for a call, without waiting for it."""

    def receive(self) -> Any:
        """The oldest reply. The first is None, and says that the object is built."""


class LocalWorker:
    def __init__(self, build: Callable[[], Any]) -> None:
        self._object = build()
        self._replies: deque[object] = deque([None])

    def send(self, method: str, *arguments: object) -> None:
        self._replies.append(getattr(self._object, method)(*arguments))

    def receive(self) -> Any:
        return self._replies.popleft()

    def close(self) -> None:
        self._object.close()


class ProcessWorker:
    def __init__(
        self, build: Callable[[], Any], start_method: Literal["spawn", "forkserver"]
    ) -> None:
        context: Any = multiprocessing.get_context(start_method)
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(build, theirs))
        self._process.start()
        theirs.close()  # or its death would not end our wait

    def send(self, method: str, *arguments: object) -> None:
        with suppress(OSError):  # `receive` reports the death
            self._pipe.send((method, arguments))

    def receive(self) -> Any:
        try:
            reply = self._pipe.recv()
        except (EOFError, OSError):
            self._process.join(_CLOSE_SECONDS)
            raise RunFailed(f"a subprocess died, with status {self._process.exitcode}") from None
        if isinstance(reply, BadInput | RunFailed):
            raise reply
        return reply

    def close(self) -> None:
        self._pipe.close()
        self._process.join(_CLOSE_SECONDS)
        self._process.kill()
        self._process.join()


def _serve(build: Callable[[], Any], pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends us, by closing the pipe
    try:
        with reporting_crashes("a subprocess"), closing(build()) as served, threadpool_limits(1):
            pipe.send(None)
            while request := _next(pipe):
                method, arguments = request
                pipe.send(getattr(served, method)(*arguments))
    except (BadInput, RunFailed) as error:
        with suppress(OSError):
            pipe.send(error)


def _next(pipe: Connection) -> Any:
    with suppress(EOFError):
        return pipe.recv()
    return None
