"""Hides the secrets that an earlier release stored as plain text in the service's data folder."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from rollbench.config import settings_file
from rollbench.config.secret_settings import hidden_settings
from rollbench.core.errors import BadInput
from rollbench.core.secrets.messages import hide_message
from rollbench.report.formats import html
from rollbench.results import store
from rollbench.results.folder import LOG, REPORT
from rollbench.results.hiding import secret_values
from rollbench.results.timeline import TRACE_FILE
from rollbench.results.tune import BEST_FILE, TuneResult
from rollbench.server.run_store import CannotWrite, RunStore

_ORDER = "order.json"  # The file in which earlier releases passed the settings to a run's process.


def remove_stored_secrets(runs: RunStore) -> dict[str, dict[str, Any]]:
    """Hide the secrets in every stored run's record and files.

    Returns the original settings of the affected unfinished runs by id, so that they can still run.
    """
    exposed = [run for run in runs.every() if hidden_settings(run.settings) != run.settings]
    unfinished = {run.id: run.settings for run in exposed if not run.ended}
    for run in exposed:
        secrets = secret_values(run.settings)
        try:
            _rewrite_files(runs.folder(run), secrets)
        except OSError as error:
            raise CannotWrite(f"cannot hide the secrets of run {run.id}: {error}") from None
        if summary := runs.summary(run.id):
            runs.set_summary(run.id, store.to_json(summary))
        # Update the record last. If the service is killed before this, the next one finds the
        # secrets in the record and cleans this run again.
        run.settings, run.error = hidden_settings(run.settings), hide_message(run.error, secrets)
        runs.update(run)
    if exposed:
        runs.erase_overwritten()
    return unfinished


def _rewrite_files(folder: Path, secrets: set[str]) -> None:
    (folder / _ORDER).unlink(missing_ok=True)
    with suppress(FileNotFoundError):
        log = (folder / LOG).read_text("utf-8", errors="replace")
        store.write_text(folder / LOG, hide_message(log, secrets))
    with suppress(FileNotFoundError, ValueError):
        trace = json.loads((folder / TRACE_FILE).read_bytes())
        for event in trace["traceEvents"]:
            # A process in the trace is named after a point's settings.
            if event["name"] == "process_name":
                event["args"]["name"] = hide_message(event["args"]["name"], secrets)
        store.write_text(folder / TRACE_FILE, json.dumps(trace))
    with suppress(BadInput):  # The run may have no result.
        result = store.load(folder)
        store.save(result, folder)
        if (folder / REPORT).exists():
            store.write_text(folder / REPORT, html.render(result))
        if isinstance(result, TuneResult) and result.best:
            store.write_text(folder / BEST_FILE, settings_file.text(result.best.settings))
