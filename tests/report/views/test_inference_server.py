"""The inference server's figures in a sweep's result and reports."""

import csv
import io
from dataclasses import replace

import pytest

from benchmarks.rig import point_of
from rollbench.bench import render
from rollbench.core.metrics.timers import Usage
from tests import fakes
from tests.pipelines import measured, plan
from tests.report.views.test_restarts import squeezed


def point_with(*servers):
    repeat = measured()[1].repeats[0]
    repeats = [replace(repeat, other_roles={"inference": each}) for each in servers]
    return point_of(plan({"actors": 2}), repeats)


def server(busy, rows, batches, requests, queued):
    counts = {"batches": batches, "requests": requests, "queue_seconds": queued}
    # Several threads use more CPU time than the time for which the server is busy.
    return Usage({"inference": busy, "blocked": 1 - busy}, 4 * busy, 0, rows, counts)


def test_a_points_figures_pool_its_repeats_and_appear_in_every_report():
    point = point_with(server(0.25, 100, 10, 10, 0.01), server(0.75, 500, 30, 90, 0.19))
    expected = {"batch_rows": 15, "queue_seconds": 0.002, "busy_share": 0.5}
    assert dict(point.inference) == pytest.approx(expected)
    result = fakes.sweep(point)
    assert "busy 2 × 1 15.0 2.00 ms 50%" in squeezed(result)
    assert all(each in render(result, "html") for each in ("<h2>Inference server", "2.00 ms"))
    [row] = csv.DictReader(io.StringIO(render(result, "csv")))
    assert {name: float(row[f"inference_{name}"]) for name in expected} == pytest.approx(expected)


def test_a_point_whose_server_ran_no_batch_or_that_had_none_shows_nothing():
    result = fakes.sweep(measured()[0], point_with(server(0, 0, 0, 0, 0)))
    assert [point.inference for point in result.points] == [None, None]
    assert "Inference server" not in squeezed(result) + render(result, "html")
