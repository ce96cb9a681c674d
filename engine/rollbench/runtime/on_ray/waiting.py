"""How the driver waits: never without a deadline, and with an eye on Ray's own processes."""

import threading
import time
from collections.abc import Callable, Iterable
from concurrent import futures
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar

import psutil
import ray

from rollbench.runtime.interface import RayFailed

_LOOK_SECONDS = 0.1
_LONGEST_LOOK = 0.5  # one that took longer held a pause, or other work of the driver's
_LEAST_PATIENCE = 20.0  # for Ray itself

Value = TypeVar("Value")


class Waiter:
    """`now` is the clock of every deadline. It stands still while the driver or Ray does."""

    def __init__(self, step_timeout: float, servers: dict[str, psutil.Process]) -> None:
        self.now = 0.0
        self.ray_stalled = 0.0  # seconds, in all
        self.failure: RayFailed | None = None
        self._patience = max(step_timeout, _LEAST_PATIENCE)
        self._servers = servers
        self._stopped_for = 0.0
        self._looked = time.monotonic()

    def wait(self, pending: Iterable[Future[Any]], seconds: float) -> bool:
        """Whether any of them is done within this time. Raises `RayFailed`."""
        self._look()
        pending, deadline = list(pending), self.now + seconds
        while self.now < deadline:
            if pending:
                futures.wait(pending, _LOOK_SECONDS, futures.FIRST_COMPLETED)
            else:
                time.sleep(_LOOK_SECONDS)
            self._look()
            if any(each.done() for each in pending):
                return True
        return False

    def ask(self, request: Callable[..., Value], *arguments: Any, **options: Any) -> Value:
        """Make a call of Ray's API that would wait for ever if Ray did not answer."""
        self._look()
        answer = detached(lambda: request(*arguments, **options))
        if not self.wait([answer], self._patience):
            raise self._fail(f"Ray stalled: it has not answered for {self._patience:g} s")
        return answer.result()

    def _look(self) -> None:
        if self.failure:
            raise self.failure
        before, self._looked = self._looked, time.monotonic()
        seconds, stopped = min(self._looked - before, _LONGEST_LOOK), None
        for name, process in self._servers.items():
            if (status := _status(process)) in (psutil.STATUS_ZOMBIE, psutil.STATUS_DEAD):
                raise self._fail(f"Ray died: its {name} process has ended")
            stopped = name if status == psutil.STATUS_STOPPED else stopped
        if not stopped:
            self.now, self._stopped_for = self.now + seconds, 0.0
            return
        self.ray_stalled += seconds
        self._stopped_for += seconds
        if self._stopped_for > self._patience:
            raise self._fail(f"Ray stalled: its {stopped} process is stopped")

    def _fail(self, message: str) -> RayFailed:
        self.failure = RayFailed(
            f"{message}. What was saved is kept, and --resume goes on from it."
        )
        return self.failure


def ray_servers() -> dict[str, psutil.Process]:
    """This node's raylet, and the GCS if it is of the same Ray and on this host."""
    found: dict[str, list[tuple[psutil.Process, list[str]]]] = {"raylet": [], "gcs_server": []}
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if (name := process.name()) in found:
                found[name].append((process, process.cmdline()))
    node = f"--node_id={ray.get_runtime_context().get_node_id()}"
    for raylet, arguments in found["raylet"]:
        if node in arguments:
            logs = {each for each in arguments if each.startswith("--log_dir=")}
            for gcs, theirs in found["gcs_server"]:
                if logs.intersection(theirs):
                    return {"gcs_server": gcs, "raylet": raylet}
            return {"raylet": raylet}
    return {}


def detached(call: Callable[[], Value]) -> Future[Value]:
    """On a thread that, unlike a pool's, cannot keep the process from exiting."""
    answer: Future[Value] = Future()

    def run() -> None:
        try:
            answer.set_result(call())
        except BaseException as error:
            answer.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return answer


def _status(process: psutil.Process) -> str:
    try:
        return str(process.status())
    except psutil.NoSuchProcess:
        return psutil.STATUS_DEAD
