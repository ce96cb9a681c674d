"""Hosts an object in a child process, and calls its methods through a pipe."""

import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from types import SimpleNamespace
from typing import Any, Protocol

import cloudpickle
import psutil

from rollbench.core.errors import BadInput, Crashed, RunFailed, reporting_crashes
from rollbench.core.process.killing import describe_exit, kill_trees

_EXIT_SECONDS = 5


class StartedProcess(Protocol):
    """The part of `subprocess.Popen`'s interface that `Subprocess` needs."""

    pid: int

    def wait(self, timeout: float | None = None) -> int:
        """Wait for the process to exit and return its return code, or raise `TimeoutExpired`."""


def _start_interpreter(connection: Connection) -> StartedProcess:
    """Start a new Python interpreter that answers the requests on `connection`.

    A fork is unsafe beside Ray's threads. `multiprocessing` would run the caller's script again,
    and would not let a daemonic process start a simulator.
    """
    code = (
        f"import sys; sys.path[:] = {list(map(str, sys.path))!r}; "
        f"from {__name__} import _main; _main({connection.fileno()}, {os.getpid()})"
    )
    return subprocess.Popen(
        [sys.executable, "-c", code], stdin=subprocess.DEVNULL, pass_fds=[connection.fileno()]
    )


class Subprocess:
    """A handle on an object that is built in a child process and stays there.

        child = Subprocess("env 0", make_env)
        child.receive()  # Wait until make_env() has returned.
        child.send("step", action)
        result = child.receive()
        child.stop()

    Error messages refer to the object by `name`. `start` creates the process, which must call
    `serve`. If the parent dies, the child kills itself and its descendants.
    """

    def __init__(
        self,
        name: str,
        build: Callable[[], object],
        start: Callable[[Connection], StartedProcess] = _start_interpreter,
    ) -> None:
        self._name = name
        self._build_request: bytes | None = cloudpickle.dumps((name, build))
        self.connection, child_end = Pipe()
        with child_end:  # While our copy is open, the child's death would not end a read.
            self._process = start(child_end)
        self.pid = self._process.pid

    def start_building(self) -> None:
        """Tell the child to build its object now, instead of at the first `receive`.

        A large `build` function blocks this call until the child has started up. To start several
        children in parallel, create all of them before calling this method on any.
        """
        if self._build_request:
            with suppress(OSError):  # If the child has died, `receive` reports it.
                self.connection.send_bytes(self._build_request)
            self._build_request = None

    def send(self, method: str, *arguments: object) -> None:
        """Ask the child to call a method of its object, without waiting for the result."""
        with suppress(OSError):  # If the child has died, `receive` reports it.
            self.connection.send_bytes(pickle.dumps((method, arguments), 5))

    def receive(self) -> Any:
        """Wait for the oldest unread result. The first is None, and means that the object is built.

        If the call failed in the child, or the child died, this raises `BadInput` or `RunFailed`.
        """
        self.start_building()
        try:
            reply = pickle.loads(self.connection.recv_bytes())
        except (EOFError, OSError):
            self.stop()
            ending = describe_exit(self._process.wait())
            raise Crashed(f"the process that ran {self._name} {ending}") from None
        if isinstance(reply, BaseException):
            raise reply
        return reply

    def stop(self) -> None:
        self.stop_all([self])

    @staticmethod
    def stop_all(children: "Sequence[Subprocess]") -> None:
        """Tell the child processes to exit, and wait until they have.

        A child that is still running after five seconds is killed, together with its descendants.
        """
        deadline = time.monotonic() + _EXIT_SECONDS
        for child in children:
            child.connection.close()
        for child in children:
            child._wait_or_kill(max(0, deadline - time.monotonic()))

    def _wait_or_kill(self, seconds: float) -> None:
        try:
            self._process.wait(seconds)
        except subprocess.TimeoutExpired:
            with suppress(psutil.NoSuchProcess):
                root = psutil.Process(self.pid)
                kill_trees(lambda: [root])
            self._process.wait()


def call_apart(name: str, function: Callable[[], Any]) -> Any:
    """Call a function in a new process, and return its result.

    This protects the caller from code that might crash the interpreter or change global state.
    """
    process = Subprocess(name, lambda: SimpleNamespace(call=function))
    try:
        process.receive()
        process.send("call")
        return process.receive()
    finally:
        process.stop()


def serve(connection: Connection, parent_is_alive: Callable[[], bool]) -> Any:
    """Build the object in the child process, and answer calls until the parent closes the pipe.

    Returns the object, so that the caller can close it, or None if it was never built.
    """
    # A process that inherited the pipe would keep it open, and hide our death from the parent.
    os.set_inheritable(connection.fileno(), False)
    os.register_at_fork(after_in_child=connection.close)
    signal.signal(signal.SIGINT, lambda *_: None)  # After a Ctrl-C, the parent stops this process.
    threading.Thread(target=_die_with_parent, args=(parent_is_alive,), daemon=True).start()
    hosted = None
    with suppress(EOFError, ConnectionError):
        name, build = pickle.loads(connection.recv_bytes())
        built = _result_or_error(name, build)
        failed = isinstance(built, BaseException)
        hosted = None if failed else built
        connection.send(built if failed else None)
        while True:
            method, arguments = pickle.loads(connection.recv_bytes())
            reply = None if failed else _result_or_error(name, getattr(hosted, method), *arguments)
            connection.send_bytes(pickle.dumps(reply, 5))
    return hosted


def _main(descriptor: int, parent: int) -> None:
    serve(Connection(descriptor), lambda: os.getppid() == parent)


def _result_or_error(name: str, function: Callable[..., object], *arguments: object) -> object:
    try:
        with reporting_crashes(name):
            return function(*arguments)
    except (BadInput, RunFailed) as error:
        return error


def _die_with_parent(parent_is_alive: Callable[[], bool]) -> None:
    while parent_is_alive():
        time.sleep(1)
    kill_trees(psutil.Process().children)
    os.kill(os.getpid(), signal.SIGKILL)
