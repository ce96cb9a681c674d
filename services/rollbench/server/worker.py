"""Runs the queue's sweeps one at a time, since two at once would spoil each other's figures."""

import logging
import time
from typing import IO

from rollbench.config.settings import Settings
from rollbench.core.errors import BadInput
from rollbench.server.events import Counted, Ended, Order, Said, Saved
from rollbench.server.exporter import Exporter, SweepObserver
from rollbench.server.run_process import RunProcess, claim_machine
from rollbench.server.run_queue import RunQueue
from rollbench.server.run_store import Run

log = logging.getLogger("rollbench")


class QueueWorker:
    def __init__(
        self, queue: RunQueue, exporter: Exporter, address: str | None, grace: float
    ) -> None:
        self._queue, self._exporter = queue, exporter
        self._address, self._grace = address, grace

    def work(self) -> None:
        """Returns once the queue is closed and the run under way has saved itself."""
        told = False
        while self._queue.await_work():
            claim = claim_machine(self._queue.store.root / "run.lock")
            if claim is None:
                if not told:
                    log.info("Waiting for the previous service's run to stop")
                told = True
                time.sleep(0.1)
                continue
            with claim:
                if run := self._queue.start_next():
                    self._run(run, claim)

    def _run(self, run: Run, claim: IO[str]) -> None:
        queue = self._queue
        try:
            # Again, since the operator's rules or the env folder may have changed meanwhile.
            settings = queue.admit(Settings.parse(run.settings))
            order = Order(
                settings=settings.model_dump(mode="json"),
                folder=str(queue.store.folder(run)),
                address=self._address if settings.backend == "ray" else None,
            )
            process = RunProcess(order, claim, self._grace)
        except BadInput as error:
            queue.finish(run.id, "failed", str(error), bad_input=True)
            return
        except OSError as error:
            queue.finish(run.id, "failed", f"cannot start the run: {error}")
            return

        try:
            ended, overdue = self._follow(run, process)
        finally:
            how = process.close()
            self._exporter.end_live()

        if ended and ended.outcome == "complete":
            queue.finish(run.id, "complete")
        elif queue.get(run.id).cancel_requested:
            queue.finish(run.id, "cancelled")
        elif overdue:
            limit = f"{queue.limits.run_seconds:g} s (serve --max-run-seconds)"
            queue.finish(run.id, "failed", f"it was stopped at this service's limit of {limit}")
        elif queue.closed or (ended and ended.outcome == "interrupted"):
            queue.requeue(run.id, crashed=not queue.closed)
        elif ended:
            queue.finish(run.id, "failed", ended.error, ended.outcome == "bad_input")
        else:
            queue.finish(run.id, "failed", f"the run's process {how}. Its log may say more.")

    def _follow(self, run: Run, process: RunProcess) -> tuple[Ended | None, bool]:
        """Pass the runner's news on. Returns its last word, and whether it ran out of time."""
        queue, observer = self._queue, SweepObserver(self._exporter, run.id)
        deadline = time.monotonic() + queue.limits.run_seconds
        ended, overdue = None, False
        for event in process.events():
            match event:
                case Said():
                    queue.say(run.id, event.text)
                case Counted():
                    observer.live(event.live)
                case Saved():
                    queue.save(run.id, event.summary)
                case Ended():
                    ended = event
                case None:
                    overdue = overdue or (not ended and time.monotonic() > deadline)
                    # Once it has ended too: an env's thread could keep the process from exiting.
                    if ended or overdue or queue.closed or queue.get(run.id).cancel_requested:
                        process.stop()
        return ended, overdue
