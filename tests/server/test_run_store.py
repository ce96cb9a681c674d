"""Tests what the data folder stores, and how a restarted service recovers from it."""

import sqlite3
from contextlib import closing, contextmanager

import pytest
from prometheus_client import generate_latest

from rollbench.core.errors import BadInput
from rollbench.results import store
from rollbench.server.allow_list import AllowList
from rollbench.server.exporter import Exporter
from rollbench.server.limits import Limits
from rollbench.server.run_queue import MOST_CRASHES, RunQueue
from rollbench.server.run_store import FORMAT_VERSION, RunStore
from tests import fakes
from tests.server.services import tiny, values


@contextmanager
def opened(folder, exporter=None):
    with closing(RunStore(folder)) as runs:
        allowed = AllowList(frozenset(["Synthetic-v0"]))
        yield RunQueue(runs, Limits(), allowed, exporter or Exporter())


def test_ids_grow_within_a_second_and_when_the_clock_is_behind(tmp_path):
    with closing(RunStore(tmp_path)) as runs:
        ids = [runs.add({}).id for _ in range(5)]
    assert ids == sorted(set(ids))
    with closing(sqlite3.connect(tmp_path / "runs.sqlite")) as db, db:
        db.execute("UPDATE runs SET id = '29991231-235959' WHERE id = ?", ids[-1:])
    with closing(RunStore(tmp_path)) as runs:
        assert runs.add({}).id == "30000101-000000"


def test_a_folder_serves_one_service_at_a_time(tmp_path):
    with closing(RunStore(tmp_path)), pytest.raises(BadInput, match="another rollbench serve"):
        RunStore(tmp_path)


def test_a_newer_or_damaged_database_is_refused_and_left_alone(tmp_path):
    file = tmp_path / "runs.sqlite"
    with closing(sqlite3.connect(file)) as db:
        db.execute(f"PRAGMA user_version = {FORMAT_VERSION + 1}")
    with pytest.raises(BadInput, match="upgrade rollbench"):
        RunStore(tmp_path)
    file.write_text("not a database" * 20)
    with pytest.raises(BadInput, match=r"runs\.sqlite: file is not a database"):
        RunStore(tmp_path)
    assert file.read_text() == "not a database" * 20


def test_a_request_id_and_a_cancellation_outlive_a_crash(tmp_path):
    with opened(tmp_path) as queue:
        run = queue.submit(tiny(), "once")
        queue.start_next()
        assert queue.cancel(run.id).state == "running"
    with opened(tmp_path) as queue:
        again = queue.submit(tiny(), "once")
        assert (again.id, again.state) == (run.id, "cancelled")


def test_a_result_does_not_claim_to_be_running_after_the_machine_went_down(tmp_path):
    with opened(tmp_path) as queue:
        folder = queue.store.folder(queue.submit(tiny()))
        queue.start_next()
        store.save(fakes.sweep(fakes.point(1, 100), status="running"), folder)
    with opened(tmp_path):
        assert store.load(folder) == fakes.sweep(fakes.point(1, 100), status="interrupted")


def test_the_service_can_stop_though_every_query_of_its_database_fails(tmp_path):
    with opened(tmp_path) as queue:
        queue.submit(tiny())
        # Overwriting the file would break nothing, because SQLite reads from its cache and log.
        queue.store.close()
        queue.close()
        assert not queue.await_work()


def test_a_run_that_keeps_taking_the_service_down_makes_way(tmp_path):
    with opened(tmp_path) as queue:
        culprit, waiting = queue.submit(tiny()), queue.submit(tiny())
    for _ in range(MOST_CRASHES):
        with opened(tmp_path) as queue:
            assert queue.start_next().id == culprit.id
    with opened(tmp_path) as queue:
        assert queue.start_next().id == waiting.id
        assert "interrupted 5 times" in queue.get(culprit.id).error


def test_the_latest_sweeps_with_figures_are_exported_again(tmp_path):
    results = [fakes.sweep(fakes.point(1, rate)) for rate in (100, 200, 300)]
    with opened(tmp_path) as queue:
        ids = [queue.submit(tiny()).id for _ in range(4)]
        for run_id, result in zip(ids, [*results, fakes.sweep(fakes.failed(1))], strict=True):
            queue.save(run_id, store.to_json(result))
    with opened(tmp_path, exporter := Exporter(kept_sweeps=2)):
        text = generate_latest(exporter).decode()
    assert values(text, "rollbench_sweep_samples_per_second", "sweep") == {ids[1]: 200, ids[2]: 300}
    assert values(text, "rollbench_queued_runs") == {"": 4}
