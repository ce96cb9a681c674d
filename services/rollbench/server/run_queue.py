"""The states of runs, and who may change them how."""

import logging
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from rollbench.config.secret_settings import hidden_settings
from rollbench.config.settings import Settings
from rollbench.config.tune_settings import TuneSettings
from rollbench.core.errors import BadInput, RunFailed
from rollbench.results import store as results
from rollbench.results.folder import RunFolder
from rollbench.server.allow_list import AllowList
from rollbench.server.exporter import Exporter
from rollbench.server.limits import LONGEST_TEXT, Limits
from rollbench.server.old_secrets import remove_stored_secrets
from rollbench.server.run_store import RunStore, State, StoredRun

log = logging.getLogger("rollbench")

MOST_CRASHES = 5  # a run that takes the service down with it must not do so for ever
_KEPT_MESSAGES = 100


class NoSuchRun(BadInput):
    pass


class QueueFull(BadInput):
    pass


class WrongState(BadInput):
    pass


class RunQueue:
    """Safe on any thread. Opening one takes up whatever the previous service left."""

    def __init__(
        self, store: RunStore, limits: Limits, allowed: AllowList, exporter: Exporter
    ) -> None:
        self.store, self.limits = store, limits
        self.closed = False
        self._allowed, self._exporter = allowed, exporter
        self._changed = threading.Condition()
        self._version = 0
        self._messages: deque[tuple[int, str, str]] = deque(maxlen=_KEPT_MESSAGES)
        # The settings of runs that have not ended, with the secrets that the store never gets.
        self._submitted = remove_stored_secrets(store)
        for run in store.in_state("running"):
            self.requeue(run.id, crashed=True)
        for run_id in store.measured(exporter.kept_sweeps):
            self._export(run_id)
        self._count_queued()

    def admit(self, settings: Settings, tune: TuneSettings | None = None) -> Settings:
        """The settings to run with. Raises `BadInput`, or its subclass `NotAllowed`."""
        checked = settings
        if tune:  # which chooses its own sizes, unless they are given
            self.limits.capped(tune)
            sizes = {"actors", "envs_per_actor"} - settings.model_fields_set
            checked = settings.overridden({**dict.fromkeys(sizes, 1), "repeats": 1})
        self.limits.check(checked)
        return self._allowed.admit(settings)

    def submit(
        self, settings: Settings, request_id: str = "", tune: TuneSettings | None = None
    ) -> StoredRun:
        if len(request_id) > LONGEST_TEXT:
            raise BadInput(f"a request id has at most {LONGEST_TEXT} characters")
        with self._changed:
            if earlier := self.store.requested(request_id):
                return earlier
            self.admit(settings, tune)
            if len(self.store.in_state("queued")) >= self.limits.queue:
                raise QueueFull(
                    f"the queue is full, at this service's limit of {self.limits.queue} "
                    "(serve --max-queue). Try again later, or cancel a run."
                )
            given = settings.model_dump(mode="json", exclude_unset=True)
            limits = tune.model_dump() if tune else None
            run = self.store.add(hidden_settings(given), request_id, limits)
            self._submitted[run.id] = given
            log.info("%s: queued, for %s", run.id, settings.env)
            self._count_queued()
            self._announce()
            return run

    def get(self, run_id: str) -> StoredRun:
        if run := self.store.get(run_id):
            return run
        raise NoSuchRun(f"there is no run {run_id!r:.80}")

    def cancel(self, run_id: str) -> StoredRun:
        with self._changed:
            run = self.get(run_id)
            if run.state in ("complete", "failed"):
                raise WrongState(f"run {run.id} has already ended as {run.state}")
            run.cancel_requested = True
            self._move(run, "cancelled" if run.state == "queued" else run.state)
            return run

    def watch(
        self, run_id: str, wanted: Callable[[], bool]
    ) -> Iterator[tuple[StoredRun, list[str]]]:
        """The run and its new messages, now and at each change, until it ends or we close."""
        seen, last = -1, None
        while wanted():
            with self._changed:
                if self._version == seen:
                    if self.closed:
                        return
                    self._changed.wait(1)
                    continue
                run = self.get(run_id)
                news = [text for at, of, text in self._messages if of == run_id and at > seen]
                seen = self._version
            if run != last or run.state == "running":
                yield run, news
            if run.ended:
                return
            last = run

    def close(self) -> None:
        with self._changed:
            self.closed = True
            self._announce()

    # The rest is for the worker.

    def await_work(self) -> bool:
        """Wait until a run is queued (True) or we close (False)."""
        with self._changed:
            self._changed.wait_for(lambda: self.closed or self.store.in_state("queued"))
            return not self.closed

    def start_next(self) -> StoredRun | None:
        with self._changed:
            run = next(iter(self.store.in_state("queued")), None)
            if run:
                run.start_time = run.start_time or datetime.now(UTC)
                run.starts += 1
                self._move(run, "running")
            return run

    def settings_of(self, run: StoredRun) -> dict[str, Any]:
        """They hold the run's secrets, unless the service has restarted since it was submitted."""
        with self._changed:
            return self._submitted.get(run.id, run.settings)

    def say(self, run_id: str, text: str) -> None:
        with self._changed:
            self._announce()
            self._messages.append((self._version, run_id, text))

    def save(self, run_id: str, summary: str) -> None:
        with self._changed:
            self.store.set_summary(run_id, summary)
            self._export(run_id)
            self._announce()

    def finish(self, run_id: str, state: State, error: str = "", bad_input: bool = False) -> None:
        with self._changed:
            run = self.get(run_id)
            run.error, run.bad_input = error, bad_input
            self._move(run, state)

    def requeue(self, run_id: str, crashed: bool) -> None:
        """An interrupted run keeps its id, and so its place at the front."""
        with self._changed:
            run = self.get(run_id)
            run.crashes += crashed
            if run.cancel_requested:
                self._move(run, "cancelled")
            elif run.crashes >= MOST_CRASHES:
                run.error = f"it was interrupted {run.crashes} times, and is not resumed again"
                self._move(run, "failed")
            else:
                self._move(run, "queued")

    def _move(self, run: StoredRun, state: State) -> None:
        before, run.state = run.state, state
        if state != before:
            if before == "running":
                _mark_interrupted(self.store.folder(run))
            run.end_time = datetime.now(UTC) if run.ended else None
        self.store.update(run)
        if run.ended:
            self._submitted.pop(run.id, None)
        if state != before:
            log.info("%s: %s%s", run.id, state, run.error and f": {run.error.splitlines()[-1]}")
        self._count_queued()
        self._announce()

    def _export(self, run_id: str) -> None:
        if summary := self.store.summary(run_id):
            self._exporter.show_points(run_id, summary)

    def _count_queued(self) -> None:
        self._exporter.queued_runs = len(self.store.in_state("queued"))

    def _announce(self) -> None:
        """Must not touch the store: closing has to work when the store does not."""
        self._version += 1
        self._changed.notify_all()


def _mark_interrupted(path: Path) -> None:
    """A runner that was killed leaves a result that claims to be running."""
    with suppress(BadInput, RunFailed):  # as when it still lives, and will save itself
        folder = RunFolder(path, resume=True)
        if (result := folder.earlier) and result.status == "running":
            result.status = "interrupted"
            with folder.claimed(result.kind, result.started_at), folder.writing() as place:
                results.save(result, place)
