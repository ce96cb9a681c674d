"""Holds the service's queue of runs, and moves each run from queued to running to ended."""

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

# A run fails after this many crashes, so that one which crashes the service is not retried forever.
MOST_CRASHES = 5
_KEPT_MESSAGES = 100


class NoSuchRun(BadInput):
    """No run has the requested id."""


class QueueFull(BadInput):
    """The queue already holds as many waiting runs as the service allows."""


class WrongState(BadInput):
    """The request is not possible in the run's current state."""


class RunQueue:
    """The service's queue of runs, which is persistent and thread-safe.

    The constructor requeues any run that was still running when the previous service stopped.
    """

    def __init__(
        self, store: RunStore, limits: Limits, allowed: AllowList, exporter: Exporter
    ) -> None:
        self.store, self.limits = store, limits
        self.closed = False
        self._allowed, self._exporter = allowed, exporter
        self._changed = threading.Condition()
        self._version = 0
        self._messages: deque[tuple[int, str, str]] = deque(maxlen=_KEPT_MESSAGES)
        # The settings of unfinished runs, by id. They include the secrets, which are never stored.
        self._submitted = remove_stored_secrets(store)
        for run in store.in_state("running"):
            self.requeue(run.id, crashed=True)
        for run_id in store.measured(exporter.kept_sweeps):
            self._export(run_id)
        self._count_queued()

    def admit(self, settings: Settings, tune: TuneSettings | None = None) -> Settings:
        """Check settings against the limits and the allow list, and return the settings to run.

        Raises `BadInput`, or its subclass `NotAllowed`.
        """
        checked = settings
        # A search chooses its own actor and env counts, so check only those that the client gave.
        if tune:
            self.limits.capped(tune)
            sizes = {"actors", "envs_per_actor"} - settings.model_fields_set
            checked = settings.overridden({**dict.fromkeys(sizes, 1), "repeats": 1})
        self.limits.check(checked)
        return self._allowed.admit(settings)

    def submit(
        self, settings: Settings, request_id: str = "", tune: TuneSettings | None = None
    ) -> StoredRun:
        """Queue a run and return it. If `request_id` was used before, return that run instead."""
        if len(request_id) > LONGEST_TEXT:
            raise BadInput(f"a request id has at most {LONGEST_TEXT} characters")
        with self._changed:
            if earlier := self.store.requested(request_id):
                return earlier
            self.admit(settings, tune)
            if len(self.store.in_state("queued")) >= self.limits.queue:
                raise QueueFull(
                    f"the queue is full, at this service's limit of {self.limits.queue} runs "
                    "(serve --max-queue). Try again later, or cancel a run."
                )
            given = settings.model_dump(mode="json", exclude_unset=True)
            limits = tune.model_dump() if tune else None
            run = self.store.add(hidden_settings(given), request_id, limits)
            self._submitted[run.id] = given
            log.info("%s: queued, for %s", run.id, settings.env)
            self._count_queued()
            self._notify()
            return run

    def get(self, run_id: str) -> StoredRun:
        if run := self.store.get(run_id):
            return run
        raise NoSuchRun(f"there is no run {run_id!r:.80}")

    def cancel(self, run_id: str) -> StoredRun:
        """Cancel a queued run at once, or mark a running one for the worker to stop."""
        with self._changed:
            run = self.get(run_id)
            if run.state in ("complete", "failed"):
                raise WrongState(
                    f"run {run.id} has already ended as {run.state}, so it cannot be cancelled"
                )
            run.cancel_requested = True
            self._set_state(run, "cancelled" if run.state == "queued" else run.state)
            return run

    def watch(
        self, run_id: str, wanted: Callable[[], bool]
    ) -> Iterator[tuple[StoredRun, list[str]]]:
        """Yield a run and its new progress messages, once now and again after each change.

        This stops when the run ends, the queue closes, or `wanted` returns False.
        """
        seen, last = -1, None
        while wanted():
            with self._changed:
                if self._version == seen:
                    if self.closed:
                        return
                    self._changed.wait(1)
                    continue
                run = self.get(run_id)
                messages = [text for at, of, text in self._messages if of == run_id and at > seen]
                seen = self._version
            if run != last or run.state == "running":
                yield run, messages
            if run.ended:
                return
            last = run

    def close(self) -> None:
        with self._changed:
            self.closed = True
            self._notify()

    # Only the worker calls the methods below.

    def await_work(self) -> bool:
        """Wait for a queued run and return True, or return False once the queue closes."""
        with self._changed:
            self._changed.wait_for(lambda: self.closed or self.store.in_state("queued"))
            return not self.closed

    def start_next(self) -> StoredRun | None:
        with self._changed:
            run = next(iter(self.store.in_state("queued")), None)
            if run:
                run.start_time = run.start_time or datetime.now(UTC)
                run.starts += 1
                self._set_state(run, "running")
            return run

    def settings_of(self, run: StoredRun) -> dict[str, Any]:
        """Return the settings of a run, including its secret values if they are still in memory.

        Secret values are lost if the service has restarted since the run was submitted.
        """
        with self._changed:
            return self._submitted.get(run.id, run.settings)

    def say(self, run_id: str, text: str) -> None:
        """Send a line of progress to the clients that are watching a run."""
        with self._changed:
            self._notify()
            self._messages.append((self._version, run_id, text))

    def save(self, run_id: str, summary: str) -> None:
        with self._changed:
            self.store.set_summary(run_id, summary)
            self._export(run_id)
            self._notify()

    def finish(self, run_id: str, state: State, error: str = "", bad_input: bool = False) -> None:
        with self._changed:
            run = self.get(run_id)
            run.error, run.bad_input = error, bad_input
            self._set_state(run, state)

    def requeue(self, run_id: str, crashed: bool) -> None:
        """Put an interrupted run back at the front of the queue.

        The run ends instead if a client has cancelled it, or if it has crashed too many times.
        """
        with self._changed:
            run = self.get(run_id)
            run.crashes += crashed
            if run.cancel_requested:
                self._set_state(run, "cancelled")
            elif run.crashes >= MOST_CRASHES:
                run.error = f"the run was interrupted {run.crashes} times, and will not be resumed"
                self._set_state(run, "failed")
            else:
                self._set_state(run, "queued")

    def _set_state(self, run: StoredRun, state: State) -> None:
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
        self._notify()

    def _export(self, run_id: str) -> None:
        if summary := self.store.summary(run_id):
            self._exporter.show_points(run_id, summary)

    def _count_queued(self) -> None:
        self._exporter.queued_runs = len(self.store.in_state("queued"))

    def _notify(self) -> None:
        """Wake every thread that is waiting for a change in the queue.

        This must not use the run store, so that the queue can close even if the store is broken.
        """
        self._version += 1
        self._changed.notify_all()


def _mark_interrupted(path: Path) -> None:
    """Change a stored result's status from "running" to "interrupted" after its process died."""
    # The folder is locked if the process is still alive. The process then saves the status itself.
    with suppress(BadInput, RunFailed):
        folder = RunFolder(path, resume=True)
        if (result := folder.earlier) and result.status == "running":
            result.status = "interrupted"
            with folder.claimed(result.kind, result.started_at), folder.writing() as place:
                results.save(result, place)
