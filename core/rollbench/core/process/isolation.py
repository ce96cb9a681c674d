"""An object in a Python process of its own.

The process is a fresh interpreter. A fork would not survive Ray's threads, and `multiprocessing`
would run the caller's script again, and forbid a daemon to start a simulator.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from types import SimpleNamespace
from typing import Any

import cloudpickle
import psutil

from rollbench.core.errors import BadInput, Crashed, RunFailed, reporting_crashes

_EXIT_SECONDS = 5


class Subprocess:
    """`send` calls a method, and `receive` gives the results in turn, after one for `build`.

    `name` begins its errors. One that is raised there is raised here, with its own traceback.
    """

    def __init__(self, name: str, build: Callable[[], object]) -> None:
        self._name = name
        self.connection, theirs = Pipe()
        code = (
            f"import sys; sys.path[:] = {list(map(str, sys.path))!r}; "
            f"from {__name__} import serve; serve({theirs.fileno()}, {os.getpid()})"
        )
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-c", code], stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno()]
            )
        self.pid = self._process.pid
        self._recipe: bytes | None = cloudpickle.dumps((name, build))

    def begin(self) -> None:
        """Start building. A large recipe blocks until the process is up, so start all first."""
        if self._recipe:
            with suppress(OSError):  # `receive` says what became of it
                self.connection.send_bytes(self._recipe)
            self._recipe = None

    def send(self, method: str, *arguments: object) -> None:
        with suppress(OSError):
            self.connection.send_bytes(pickle.dumps((method, arguments), 5))

    def receive(self) -> Any:
        self.begin()
        try:
            reply = pickle.loads(self.connection.recv_bytes())
        except (EOFError, OSError):
            self.stop()
            status = self._process.returncode
            how = f"status {status}" if status >= 0 else f"the signal {signal.strsignal(-status)!r}"
            raise Crashed(f"{self._name} ended its process, with {how}") from None
        if isinstance(reply, BaseException):
            raise reply
        return reply

    def stop(self) -> None:
        self.stop_all([self])

    @staticmethod
    def stop_all(children: "list[Subprocess]") -> None:
        """One that does not leave within seconds is killed, with all that it started."""
        deadline = time.monotonic() + _EXIT_SECONDS
        for child in children:
            child.connection.close()
        for child in children:
            try:
                child._process.wait(max(0, deadline - time.monotonic()))
            except subprocess.TimeoutExpired:
                _kill(psutil.Process(child.pid))
                child._process.wait()


def call_apart(name: str, function: Callable[[], Any]) -> Any:
    """The result of a function that could end its process, or leave it changed."""
    process = Subprocess(name, lambda: SimpleNamespace(call=function))
    try:
        process.receive()
        process.send("call")
        return process.receive()
    finally:
        process.stop()


def serve(descriptor: int, parent: int) -> None:
    """The subprocess's main function."""
    os.set_inheritable(descriptor, False)
    connection = Connection(descriptor)
    os.register_at_fork(after_in_child=connection.close)  # or a child would hide our death
    signal.signal(signal.SIGINT, lambda *_: None)  # the parent ends us
    threading.Thread(target=_leave_with, args=(parent,), daemon=True).start()
    with suppress(EOFError, ConnectionError):
        name, build = pickle.loads(connection.recv_bytes())
        built = _attempt(name, build)
        connection.send(built if isinstance(built, BaseException) else None)
        while True:
            method, arguments = pickle.loads(connection.recv_bytes())
            failed = isinstance(built, BaseException)
            reply = None if failed else _attempt(name, getattr(built, method), *arguments)
            connection.send_bytes(pickle.dumps(reply, 5))


def _attempt(name: str, function: Callable[..., object], *arguments: object) -> object:
    try:
        with reporting_crashes(name):
            return function(*arguments)
    except (BadInput, RunFailed) as error:
        return error


def _leave_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(1)
    _kill(psutil.Process())


def _kill(process: psutil.Process) -> None:
    with suppress(psutil.NoSuchProcess):
        for each in [*process.children(recursive=True), process]:
            with suppress(psutil.NoSuchProcess):
                each.kill()
