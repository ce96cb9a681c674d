"""Lets the driver wait for Ray calls with a deadline, and notice if Ray itself dies or stalls."""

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

_POLL_SECONDS = 0.1
_LONGEST_POLL = 0.5  # any more time between two polls was a pause, or the driver's other work
_LEAST_PATIENCE = 20.0  # Ray itself gets at least this many seconds to answer

Value = TypeVar("Value")


class Waiter:
    """Does all of the driver's waiting, and checks Ray's own processes meanwhile.

    Every deadline uses the clock `now`, which stands still while the driver or Ray is paused.
    """

    def __init__(self, step_timeout: float, servers: dict[str, psutil.Process]) -> None:
        self.now = 0.0
        self.ray_stalled = 0.0  # seconds, in all
        self.failure: RayFailed | None = None
        self._patience = max(step_timeout, _LEAST_PATIENCE)
        self._servers = servers
        self._stopped_for = 0.0
        self._polled = time.monotonic()

    def wait(self, pending: Iterable[Future[Any]], seconds: float) -> bool:
        """Return whether any future is done within `seconds`. Raises `RayFailed` if Ray is lost."""
        self._poll()
        pending, deadline = list(pending), self.now + seconds
        while self.now < deadline:
            if pending:
                futures.wait(pending, _POLL_SECONDS, futures.FIRST_COMPLETED)
            else:
                time.sleep(_POLL_SECONDS)
            self._poll()
            if any(each.done() for each in pending):
                return True
        return False

    def ask(self, request: Callable[..., Value], *arguments: Any, **options: Any) -> Value:
        """Call a blocking function of Ray's API, and raise `RayFailed` if it does not return."""
        self._poll()
        answer = detached(lambda: request(*arguments, **options))
        if not self.wait([answer], self._patience):
            raise self._fail(f"Ray stalled: it has not answered for {self._patience:g} s")
        return answer.result()

    def _poll(self) -> None:
        if self.failure:
            raise self.failure
        before, self._polled = self._polled, time.monotonic()
        seconds, stopped = min(self._polled - before, _LONGEST_POLL), None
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
    """Find the process of this node's raylet, and that of the GCS if it runs on this host."""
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
    """Run a call on a daemon thread, so that a call which never returns cannot block our exit."""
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
