"""Pools that run an env's copies in the calling thread, in a thread each or in a process each."""

import selectors
import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from queue import SimpleQueue
from typing import Any

import psutil

from rollbench.actors.stepping.copies import Copy
from rollbench.core.errors import Misfit
from rollbench.core.process.isolation import Subprocess

Makers = Sequence[Callable[[], Copy]]


class Pool(ABC):
    """A set of env copies whose methods can be called without waiting for the result.

    Each copy may have at most one call outstanding. A pool's constructor creates the copies, and
    registers their cleanup on the `ExitStack` that it is given.
    """

    at_once = True  # This says whether the copies run concurrently.
    processes: Sequence[psutil.Process] = ()

    def __init__(self) -> None:
        # Each finished call is queued as the copy's index and the result, oldest first.
        self.finished: deque[tuple[int, Any]] = deque()

    @abstractmethod
    def send(self, index: int, method: str, *arguments: object) -> None:
        """Start a call of `method` on the env copy with this index."""

    @abstractmethod
    def wait(self, count: int) -> None:
        """Block until `finished` holds `count` results, or until a call has raised an error."""

    def take(self) -> tuple[int, Any]:
        """Return the env index and result of the oldest finished call, or raise its error."""
        index, result = self.finished.popleft()
        if isinstance(result, Misfit):
            result.env = index
        if isinstance(result, BaseException):
            raise result
        return index, result


class InThisThread(Pool):
    """A pool that runs each call immediately, in the calling thread."""

    at_once = False

    def __init__(self, makers: Makers, closing: ExitStack) -> None:
        super().__init__()
        self.copies: list[Copy] = []
        for make in makers:
            self.copies.append(make())
            closing.callback(self.copies[-1].close)

    def send(self, index: int, method: str, *arguments: object) -> None:
        try:
            self.finished.append((index, getattr(self.copies[index], method)(*arguments)))
        except Misfit as error:
            error.env = index
            raise

    def wait(self, count: int) -> None:
        pass


class Threads(Pool):
    """A pool that gives each env copy its own thread.

    A copy is created, stepped and closed in the same thread, as database connections and OpenGL
    contexts require.
    """

    def __init__(self, makers: Makers, closing: ExitStack) -> None:
        super().__init__()
        self._requests: list[SimpleQueue[Any]] = []
        self._wake: SimpleQueue[None] = SimpleQueue()
        self._wanted = 1
        self._failed = self._interrupted = False
        closing.callback(self._close)
        # The envs are created one at a time, because few constructors are thread-safe.
        for index, make in enumerate(makers):
            self._requests.append(SimpleQueue())
            threading.Thread(target=self._serve, args=(index, make), daemon=True).start()
            self.wait(1)
            try:
                self.take()
            except BaseException:
                self._requests.pop()
                raise

    def send(self, index: int, method: str, *arguments: object) -> None:
        self._requests[index].put((method, arguments))

    def wait(self, count: int) -> None:
        self._wanted, self._interrupted = count, True
        while len(self.finished) < count and not self._failed:
            self._wake.get()
        self._interrupted = False

    def _serve(self, index: int, make: Callable[[], Copy]) -> None:
        copy = self._finish(index, make)
        while not isinstance(copy, BaseException):
            method, arguments = self._requests[index].get()
            if method == "close":
                arguments[0].put(_result_or_error(copy.close))
                return
            self._finish(index, getattr(copy, method), *arguments)

    def _finish(self, index: int, function: Callable[..., Any], *arguments: object) -> Any:
        result = _result_or_error(function, *arguments)
        self.finished.append((index, result))
        if isinstance(result, BaseException):
            self._failed = True
        # Waking the calling thread for every result would cost as much as a fast env step.
        if len(self.finished) >= self._wanted or self._failed:
            self._wake.put(None)
        return result

    def _close(self) -> None:
        closed: SimpleQueue[object] = SimpleQueue()
        for index in range(len(self._requests)):
            self.send(index, "close", closed)
        # After a hang or a Ctrl-C, a copy may never reply, so the pool does not wait.
        results = [] if self._interrupted else [closed.get() for _ in self._requests]
        if error := next((each for each in results if isinstance(each, BaseException)), None):
            raise error


class Processes(Pool):
    """A pool that gives each env copy its own child process."""

    def __init__(self, makers: Makers, closing: ExitStack) -> None:
        super().__init__()
        self._children: list[Subprocess] = []
        self._selector = closing.enter_context(selectors.DefaultSelector())
        self._busy: set[int] = set()
        self._interrupted = False
        closing.callback(self._close)
        for index, make in enumerate(makers):
            self._children.append(child := Subprocess(f"env {index}", make))
            self._selector.register(child.connection, selectors.EVENT_READ, index)
            self._busy.add(index)
        self.processes = [psutil.Process(child.pid) for child in self._children]
        for child in self._children:
            child.start_building()
        self.wait(len(makers))
        while self.finished:
            self.take()

    def send(self, index: int, method: str, *arguments: object) -> None:
        self._busy.add(index)
        self._children[index].send(method, *arguments)

    def wait(self, count: int) -> None:
        self._interrupted, failed = True, False
        while True:  # Results beyond `count` are collected too, if they are already there.
            enough = failed or len(self.finished) >= count
            if not self._busy or not (ready := self._selector.select(0 if enough else None)):
                break
            for key, _ in ready:
                self._busy.discard(key.data)
                result = _result_or_error(self._children[key.data].receive, catching=Exception)
                self.finished.append((key.data, result))
                if self._children[key.data].connection.closed:
                    self._selector.unregister(key.fd)
                failed |= isinstance(result, Exception)
        self._interrupted = False

    def _close(self) -> None:
        living = [i for i, child in enumerate(self._children) if not child.connection.closed]
        try:
            for index in living:
                self._children[index].send("close")
            # After a hang or a Ctrl-C, a copy may never reply, so the pool does not wait.
            for index in () if self._interrupted else living:
                if index in self._busy:
                    _result_or_error(self._children[index].receive, catching=Exception)
                if not self._children[index].connection.closed:
                    self._children[index].receive()
        finally:
            Subprocess.stop_all(self._children)


def _result_or_error(
    function: Callable[..., Any], *arguments: object, catching: type[BaseException] = BaseException
) -> Any:
    try:
        return function(*arguments)
    except catching as error:
        return error
