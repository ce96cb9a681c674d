"""Where the copies of an env live: in this thread, in a thread each, or in a process each."""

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
    """Calls the copies' methods. Each copy has one call under way at most.

    A constructor makes the copies, and leaves their closing on the stack that it is given.
    """

    at_once = True
    processes: Sequence[psutil.Process] = ()

    def __init__(self) -> None:
        self.finished: deque[tuple[int, Any]] = deque()  # copy and result, oldest first

    @abstractmethod
    def send(self, index: int, method: str, *arguments: object) -> None: ...

    @abstractmethod
    def wait(self, count: int) -> None:
        """Until this many calls are `finished`, or one has raised."""

    def take(self) -> tuple[int, Any]:
        index, result = self.finished.popleft()
        if isinstance(result, Misfit):
            result.env = index
        if isinstance(result, BaseException):
            raise result
        return index, result


class InThisThread(Pool):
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
    """A copy stays in its thread from first to last, as connections and GL contexts need."""

    def __init__(self, makers: Makers, closing: ExitStack) -> None:
        super().__init__()
        self._orders: list[SimpleQueue[Any]] = []
        self._wake: SimpleQueue[None] = SimpleQueue()
        self._wanted = 1
        self._failed = self._interrupted = False
        closing.callback(self._close)
        for index, make in enumerate(makers):  # one at a time: few constructors are thread-safe
            self._orders.append(SimpleQueue())
            threading.Thread(target=self._serve, args=(index, make), daemon=True).start()
            self.wait(1)
            try:
                self.take()
            except BaseException:
                self._orders.pop()
                raise

    def send(self, index: int, method: str, *arguments: object) -> None:
        self._orders[index].put((method, arguments))

    def wait(self, count: int) -> None:
        self._wanted, self._interrupted = count, True
        while len(self.finished) < count and not self._failed:
            self._wake.get()
        self._interrupted = False

    def _serve(self, index: int, make: Callable[[], Copy]) -> None:
        copy = self._finish(index, make)
        while not isinstance(copy, BaseException):
            method, arguments = self._orders[index].get()
            if method == "close":
                arguments[0].put(_attempt(copy.close))
                return
            self._finish(index, getattr(copy, method), *arguments)

    def _finish(self, index: int, function: Callable[..., Any], *arguments: object) -> Any:
        result = _attempt(function, *arguments)
        self.finished.append((index, result))
        if isinstance(result, BaseException):
            self._failed = True
        # Waking the collector for each would cost as much as a quick step does.
        if len(self.finished) >= self._wanted or self._failed:
            self._wake.put(None)
        return result

    def _close(self) -> None:
        closed: SimpleQueue[object] = SimpleQueue()
        for index in range(len(self._orders)):
            self.send(index, "close", closed)
        # After a hang or a Ctrl-C, a copy may never come back.
        results = [] if self._interrupted else [closed.get() for _ in self._orders]
        if error := next((each for each in results if isinstance(each, BaseException)), None):
            raise error


class Processes(Pool):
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
        while True:  # what is ready beyond the count is taken too
            enough = failed or len(self.finished) >= count
            if not self._busy or not (ready := self._selector.select(0 if enough else None)):
                break
            for key, _ in ready:
                self._busy.discard(key.data)
                result = _attempt(self._children[key.data].receive, catching=Exception)
                self.finished.append((key.data, result))
                if self._children[key.data].connection.closed:
                    self._selector.unregister(key.fd)
                failed |= isinstance(result, Exception)
        self._interrupted = False

    def _close(self) -> None:
        patient = not self._interrupted  # after a hang or a Ctrl-C, a copy may never come back
        living = [i for i, child in enumerate(self._children) if not child.connection.closed]
        try:
            for index in living:
                self._children[index].send("close")
            for index in living if patient else ():
                if index in self._busy:
                    _attempt(self._children[index].receive, catching=Exception)
                if not self._children[index].connection.closed:
                    self._children[index].receive()
        finally:
            Subprocess.stop_all(self._children)


def _attempt(
    function: Callable[..., Any], *arguments: object, catching: type[BaseException] = BaseException
) -> Any:
    try:
        return function(*arguments)
    except catching as error:
        return error
