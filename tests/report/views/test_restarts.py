"""Restarts and hosts in every report."""

import csv
import io

from rich.console import Console

from rollbench.report.formats import csv as csv_report
from rollbench.report.formats import html, terminal
from tests.fakes import point, sweep

ONE_HOST = {"actors": ["10.0.0.1"], "replay": ["10.0.0.1"], "learner": ["10.0.0.1"]}


def squeezed(result):
    console = Console(file=io.StringIO(), width=80, color_system=None)
    console.print(terminal.render(result))
    return " ".join(console.file.getvalue().split())


def test_a_degraded_point_shows_its_restarts_and_hosts():
    hosts = ONE_HOST | {"actors": ["10.0.0.2", "10.0.0.3"]}
    faults = {"restarts": 2, "recovery_seconds": 1.5, "unsent_samples": 4096}
    result = sweep(point(1, 100), point(2, 150, status="degraded", hosts=hosts, **faults))
    assert "unsent samples 2 × 8 2 1.50 s 4,096" in squeezed(result)
    assert "2 × 8 10.0.0.2, 10.0.0.3 10.0.0.1 10.0.0.1" in squeezed(result)
    assert all(phrase in html.render(result) for phrase in ("1.50 s", "4,096", "10.0.0.3"))
    row = list(csv.DictReader(io.StringIO(csv_report.render(result))))[-1]
    assert [row[name] for name in (*faults, "actor_hosts", "learner_host")] == [
        *("2", "1.5", "4096", "10.0.0.2 10.0.0.3", "10.0.0.1")
    ]


def test_a_clean_run_on_one_host_shows_neither():
    result = sweep(point(1, 100, hosts=ONE_HOST))
    for text in (squeezed(result), html.render(result)):
        assert "Restarts" not in text and "Hosts" not in text
