"""Starts and calls the process that runs one side, BASE or NEW, of an `ab` comparison."""

from contextlib import suppress
from functools import partial
from typing import Any

from rollbench.bench.commands.ab.progress import TICK_SECONDS, ProgressLog
from rollbench.bench.commands.ab.sandbox import Sandbox
from rollbench.bench.commands.ab.side import Side
from rollbench.core.errors import BadInput, RunFailed
from rollbench.core.process.isolation import Subprocess
from rollbench.results.ab import Version


class SideFailed(RunFailed):
    """One side of an `ab` comparison raised an error, or its process died."""

    def __init__(self, side: "Remote", cause: str, reason: str) -> None:
        super().__init__(f"{side.title} ({side.version.name}) cannot be measured: {cause}")
        self.side, self.cause, self.reason = side, cause, reason


class Remote:
    """A handle on a `Side` object, which runs one version of the code in a child process."""

    def __init__(
        self, title: str, name: str, sandbox: Sandbox, core: int, progress: ProgressLog
    ) -> None:
        self.title, self.sandbox = title, sandbox
        self.version = Version(name=name, commit=sandbox.checkout.commit)
        self.pending = 0  # This many replies have not been received yet.
        self._build = partial(Side, sandbox.checkout.folder, sandbox.moves, core)
        self._progress = progress
        self._process: Subprocess | None = None

    @property
    def pid(self) -> int:
        assert self._process is not None
        return self._process.pid

    def launch(self) -> None:
        """Stop this side's process if it has one, and start another without waiting for it."""
        self.stop()
        with self.sandbox.inherited():
            self._process = Subprocess("the env", self._build)
        self._process.start_building()
        self.pending = 1

    def stop(self) -> None:
        """Close this side's envs and stop its process.

        If a call is still running, the envs are not closed, because that call may have hung.
        """
        if self._process:
            if not self.pending:
                with suppress(SideFailed):
                    self.call("close")
            self._process.stop()
            self._process = None

    def call(self, method: str, *arguments: object) -> Any:
        self.drain()
        self.send(method, *arguments)
        return self.receive()

    def drain(self) -> None:
        """Wait for all outstanding calls to finish, and discard their results."""
        while self.pending:
            self.receive()

    def send(self, method: str, *arguments: object) -> None:
        assert self._process is not None
        self.pending += 1
        self._process.send(method, *arguments)

    def receive(self) -> Any:
        assert self._process is not None
        connection = self._process.connection
        self._progress.tick()
        while not connection.closed and not connection.poll(TICK_SECONDS):
            self._progress.tick()
        self.pending -= 1
        try:
            return self._process.receive()
        except (BadInput, RunFailed) as error:
            raise SideFailed(self, f"{error}{self._submodule_hint()}", error.reason) from None

    def _submodule_hint(self) -> str:
        if empty := self.sandbox.checkout.empty_submodules:
            return (
                f"\nThese submodules are empty in {self.title}, because your repository has not "
                f"fetched them: {', '.join(empty)}. Run `git submodule update --init --recursive`."
            )
        return ""
