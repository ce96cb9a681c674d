"""Executes the queued runs one at a time, because concurrent runs would distort the timings."""

import logging
import os
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import IO, TypeVar

from rollbench.config.settings import Settings
from rollbench.config.tune_settings import TuneSettings
from rollbench.core.errors import BadInput
from rollbench.results.store import FILE_NAME
from rollbench.server.events import (
    CountersEvent,
    EndedEvent,
    LogEvent,
    RunOrder,
    SavedEvent,
    disk_is_full,
)
from rollbench.server.exporter import Exporter, SweepObserver
from rollbench.server.run_process import RunProcess, claim_machine
from rollbench.server.run_queue import RunQueue
from rollbench.server.run_store import CannotWrite, StoredRun

log = logging.getLogger("rollbench")

Written = TypeVar("Written")

_RETRY_SECONDS = 0.5
_SPARE_BYTES = 2**18  # The free disk space to require for a report and for the next repeat.


class QueueWorker:
    def __init__(
        self, queue: RunQueue, exporter: Exporter, address: str | None, grace: float
    ) -> None:
        self._queue, self._exporter = queue, exporter
        self._address, self._grace = address, grace
        self._space_needed = 0  # The free bytes to wait for, after a run has found the disk full.

    def work(self) -> None:
        """Execute queued runs until the queue is closed and the current run is saved."""
        logged = False
        while self._queue.await_work():
            if not self._has_disk_space():
                time.sleep(_RETRY_SECONDS)
                continue
            claim = claim_machine(self._queue.store.root / "run.lock")
            if claim is None:
                if not logged:
                    log.info("Waiting for the previous service's run to stop")
                logged = True
                time.sleep(0.1)
                continue
            with claim:
                if run := self._retrying(self._queue.start_next):
                    self._run(run, claim)

    def _run(self, run: StoredRun, claim: IO[str]) -> None:
        """Execute one run in a child process, and record how it ended."""
        queue = self._queue
        finish = partial(self._retrying, queue.finish, run.id)
        try:
            # Validate again, because the operator's rules or the env folder may have changed since
            # the run was submitted.
            tune = None if run.tune is None else TuneSettings.parse(run.tune)
            settings = queue.admit(Settings.parse(queue.settings_of(run)), tune)
            order = RunOrder(
                settings=settings.model_dump(mode="json", exclude_unset=True),
                most_envs=queue.limits.envs,
                tune=queue.limits.capped(tune).model_dump() if tune else None,
                folder=str(queue.store.folder(run)),
                address=self._address if settings.backend == "ray" else None,
            )
            process = RunProcess(order, claim, self._grace)
        except BadInput as error:
            finish("failed", str(error), True)
            return
        except OSError as error:
            if disk_is_full(error):
                self._requeue_until_disk_space(run)
            else:
                finish("failed", f"cannot start the run: {error}")
            return

        try:
            ended, overdue = self._follow(run, process)
        finally:
            how = process.close()
            self._exporter.end_live()

        if ended and ended.outcome == "complete":
            finish("complete")
        elif queue.get(run.id).cancel_requested:
            finish("cancelled")
        elif overdue:
            limit = f"{queue.limits.run_seconds:g} s (serve --max-run-seconds)"
            finish("failed", f"the run was stopped at this service's limit of {limit}")
        elif queue.closed or (ended and ended.outcome == "interrupted"):
            self._retrying(queue.requeue, run.id, not queue.closed)
        elif ended and ended.outcome == "disk_full":
            self._requeue_until_disk_space(run)
        elif ended:
            finish("failed", ended.error, ended.outcome == "bad_input")
        else:
            finish("failed", f"the run's process {how}. Its log may say more.")

    def _follow(self, run: StoredRun, process: RunProcess) -> tuple[EndedEvent | None, bool]:
        """Forward the events of a run's process to the queue and the metrics, until it exits.

        Returns the process's `EndedEvent` if it sent one, and whether it exceeded the time limit.
        """
        queue, observer = self._queue, SweepObserver(self._exporter, run.id)
        deadline = time.monotonic() + queue.limits.run_seconds
        ended, overdue, unsaved = None, False, None
        for event in process.events():
            match event:
                case LogEvent():
                    queue.say(run.id, event.text)
                case CountersEvent():
                    observer.live(event.live)
                case SavedEvent():
                    unsaved = event.summary
                    # Keep supervising the run, and retry the write when it ends.
                    with suppress(CannotWrite):
                        queue.save(run.id, unsaved)
                        unsaved = None
                case EndedEvent():
                    ended = event
                case None:
                    overdue = overdue or (not ended and time.monotonic() > deadline)
                    # Stop a finished run's process too, because a thread of the env could keep it
                    # from exiting.
                    if ended or overdue or queue.closed or queue.get(run.id).cancel_requested:
                        process.stop()
        if unsaved:
            self._retrying(queue.save, run.id, unsaved)
        return ended, overdue

    def _retrying(self, write: Callable[..., Written], *arguments: object) -> Written:
        """Call a function that writes to the run store, retrying until the write succeeds.

        If the service is stopping, `CannotWrite` is raised instead.
        """
        logged = False
        while True:
            try:
                return write(*arguments)
            except CannotWrite as error:
                if self._queue.closed:
                    raise
                if not logged:
                    log.warning("Waiting to retry, because %s", error)
                logged = True
                time.sleep(_RETRY_SECONDS)

    def _requeue_until_disk_space(self, run: StoredRun) -> None:
        """Requeue a run that found the disk full, to resume once there is space for its result."""
        log.warning("%s: the disk is full; the run resumes when space is freed", run.id)
        self._space_needed = _SPARE_BYTES
        with suppress(OSError):
            self._space_needed += 2 * (self._queue.store.folder(run) / FILE_NAME).stat().st_size
        self._retrying(self._queue.requeue, run.id, True)

    def _has_disk_space(self) -> bool:
        if self._space_needed:
            with suppress(OSError), tempfile.TemporaryFile(dir=self._queue.store.root) as file:
                os.posix_fallocate(file.fileno(), 0, self._space_needed)
                self._space_needed = 0
        return not self._space_needed
