"""Stores the service's runs in SQLite, so that they survive a restart of the service."""

import fcntl
import sqlite3
import threading
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, TypeAdapter, ValidationError

from rollbench.core.errors import BadInput
from rollbench.results.sweep import SweepResult
from rollbench.results.tune import TuneResult

FORMAT_VERSION = 1

State = Literal["queued", "running", "complete", "failed", "cancelled"]

SUMMARY: TypeAdapter[SweepResult] = TypeAdapter(SweepResult | TuneResult)

_ID_FORMAT = "%Y%m%d-%H%M%S"
_SCHEMA = f"""
BEGIN;
CREATE TABLE runs (
    id TEXT PRIMARY KEY,
    request_id TEXT UNIQUE,
    state TEXT NOT NULL,
    record TEXT NOT NULL,  -- a Run, as JSON
    summary TEXT           -- its latest result, without the raw repeats
);
CREATE INDEX runs_by_state ON runs (state, id);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


class CannotWrite(BadInput):
    """A write failed and changed nothing, most likely because the disk is full.

    It may succeed if it is retried later.
    """


class StoredRun(BaseModel):
    """The service's record of one submitted run."""

    id: str
    request_id: str = ""
    # The settings, with secrets hidden. They are validated again when the run starts, perhaps by a
    # newer rollbench.
    settings: dict[str, Any]
    tune: dict[str, Any] | None = None  # The budget and limits, if the run is a `tune` search.
    state: State = "queued"
    submit_time: datetime
    start_time: datetime | None = None
    end_time: datetime | None = None
    starts: int = 0
    # The number of interruptions other than a cancellation or an orderly shutdown.
    crashes: int = 0
    cancel_requested: bool = False
    error: str = ""
    bad_input: bool = False

    @property
    def ended(self) -> bool:
        return self.state not in ("queued", "running")


class RunStore:
    """The SQLite database of runs in the service's data folder.

    Every write is on disk when its method returns. Only one service at a time can open a folder.
    """

    def __init__(self, folder: Path) -> None:
        self.root = folder.absolute()
        self._lock = threading.Lock()
        with ExitStack() as stack:
            try:
                self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
                claim = stack.enter_context((self.root / "serve.lock").open("a"))
                fcntl.flock(claim, fcntl.LOCK_EX | fcntl.LOCK_NB)
                self._db = sqlite3.connect(
                    self.root / "runs.sqlite", isolation_level=None, check_same_thread=False
                )
                stack.callback(self._db.close)
                self._prepare()
            except BlockingIOError:
                raise BadInput(f"another rollbench serve is using --data-dir {folder}") from None
            except OSError as error:
                raise BadInput(f"cannot use --data-dir {folder}: {error.strerror}") from None
            except sqlite3.Error as error:
                raise BadInput(f"cannot use {folder / 'runs.sqlite'}: {error}") from None
            self._open = stack.pop_all()

    def close(self) -> None:
        with self._lock:
            self._open.close()

    def folder(self, run: StoredRun) -> Path:
        return self.root / "runs" / run.id

    def add(
        self, settings: dict[str, Any], request_id: str = "", tune: dict[str, Any] | None = None
    ) -> StoredRun:
        """Store a new queued run, and return it.

        The run's id is the current UTC time, advanced if necessary so that ids always increase.
        """
        now = datetime.now(UTC)
        moment = now.replace(tzinfo=None)
        if last := self._execute("SELECT max(id) FROM runs")[0][0]:
            moment = max(moment, datetime.strptime(last, _ID_FORMAT) + timedelta(seconds=1))
        run = StoredRun(
            id=moment.strftime(_ID_FORMAT),
            request_id=request_id,
            settings=settings,
            tune=tune,
            submit_time=now,
        )
        row = run.id, request_id or None, run.state, run.model_dump_json()
        self._write("INSERT INTO runs VALUES (?, ?, ?, ?, NULL)", *row)
        return run

    def update(self, run: StoredRun) -> None:
        row = run.state, run.model_dump_json(), run.id
        self._write("UPDATE runs SET state = ?, record = ? WHERE id = ?", *row)

    def get(self, run_id: str) -> StoredRun | None:
        return next(iter(self._select("id = ?", run_id)), None)

    def requested(self, request_id: str) -> StoredRun | None:
        """Return the run that was submitted with this request id, if there is one."""
        return next(iter(self._select("request_id = ?", request_id)), None)

    def in_state(self, state: State) -> list[StoredRun]:
        """Return the runs that are in the given state, oldest first."""
        return self._select("state = ? ORDER BY id", state)

    def newest(self, count: int, before: str = "") -> list[StoredRun]:
        return self._select("(?1 = '' OR id < ?1) ORDER BY id DESC LIMIT ?2", before, count)

    def every(self) -> list[StoredRun]:
        return self._select("1 ORDER BY id")

    def erase_overwritten(self) -> None:
        """Erase the old contents of updated rows from SQLite's free pages and write-ahead log."""
        self._write("VACUUM")
        self._write("PRAGMA wal_checkpoint(TRUNCATE)")

    def set_summary(self, run_id: str, summary: str) -> None:
        self._write("UPDATE runs SET summary = ? WHERE id = ?", summary, run_id)

    def summary(self, run_id: str) -> SweepResult | None:
        """Return a run's latest result without its raw repeats, or None if none is readable."""
        rows = self._execute("SELECT summary FROM runs WHERE id = ? AND summary NOT NULL", run_id)
        try:
            return SUMMARY.validate_json(rows[0][0]) if rows else None
        # A summary that another version wrote must not keep the service from starting.
        except ValidationError:
            return None

    def measured(self, count: int) -> list[str]:
        """Return the ids of the latest `count` runs that have a measured rate, oldest first."""
        rows = self._execute(
            """SELECT id FROM runs WHERE EXISTS (
                   SELECT 1 FROM json_each(summary, '$.points')
                   WHERE json_extract(value, '$.samples_per_second') NOT NULL
               ) ORDER BY id DESC LIMIT ?""",
            count,
        )
        return [run_id for (run_id,) in reversed(rows)]

    def _prepare(self) -> None:
        version = self._execute("PRAGMA user_version")[0][0]
        if version > FORMAT_VERSION:
            raise BadInput(
                f"the data folder {self.root} has format {version}, and this rollbench reads only "
                f"formats up to {FORMAT_VERSION}: upgrade rollbench, or choose another --data-dir"
            )
        self._execute("PRAGMA journal_mode = WAL")  # In WAL mode, a reader cannot block a write.
        if not version:
            self._db.executescript(_SCHEMA)

    def _select(self, where: str, *values: object) -> list[StoredRun]:
        rows = self._execute(f"SELECT record FROM runs WHERE {where}", *values)
        return [StoredRun.model_validate_json(record) for (record,) in rows]

    def _write(self, statement: str, *values: object) -> None:
        try:
            self._execute(statement, *values)
        except sqlite3.OperationalError as error:
            raise CannotWrite(f"the service cannot write to its run store: {error}") from None

    def _execute(self, statement: str, *values: object) -> list[Any]:
        with self._lock:
            return self._db.execute(statement, values).fetchall()
