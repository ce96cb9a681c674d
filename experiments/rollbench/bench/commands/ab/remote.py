"""The driver's end of a `Side`, which lives in a process of its own."""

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
    def __init__(self, side: "Remote", cause: str, reason: str) -> None:
        super().__init__(f"{side.title} ({side.version.name}) cannot be measured: {cause}")
        self.side, self.cause, self.reason = side, cause, reason


class Remote:
    def __init__(
        self, title: str, name: str, sandbox: Sandbox, core: int, progress: ProgressLog
    ) -> None:
        self.title, self.sandbox = title, sandbox
        self.version = Version(name=name, commit=sandbox.checkout.commit)
        self.pending = 0  # The number of replies that have not been received yet.
        self._build = partial(Side, sandbox.checkout.folder, sandbox.moves, core)
        self._progress = progress
        self._process: Subprocess | None = None

    @property
    def pid(self) -> int:
        assert self._process is not None
        return self._process.pid

    def launch(self) -> None:
        """Start a new process in place of any earlier one, without waiting for it."""
        self.stop()
        with self.sandbox.inherited():
            self._process = Subprocess("the env", self._build)
        self._process.begin()
        self.pending = 1

    def stop(self) -> None:
        """A side that is busy is not waited for, because it may have hung."""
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
        """Wait for the replies that are under way, and discard them."""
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
            raise SideFailed(self, f"{error}{self._hint()}", error.reason) from None

    def _hint(self) -> str:
        if empty := self.sandbox.checkout.empty_submodules:
            return (
                f"\nThese submodules are empty in {self.title}, because your repository has not "
                f"fetched them: {', '.join(empty)}. Run `git submodule update --init --recursive`."
            )
        return ""
