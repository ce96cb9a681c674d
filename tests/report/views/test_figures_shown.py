"""Which figures a result's text shows, and which it leaves out."""

from dataclasses import replace

import pytest

from rollbench.analysis.summary import add_scaling
from rollbench.bench import render
from rollbench.core.metrics.ledger import Ledger
from rollbench.report.views.sweep_tables import throughput
from rollbench.results.figures import ABSENT
from tests import fakes


@pytest.mark.parametrize(
    ("second", "speed_ups"),
    [
        (fakes.point(2, 300), ["1.00×", "3.00×"]),
        (fakes.point(1, 300, envs=16), [ABSENT, ABSENT]),
        (fakes.point(1, 300, overrides={"epochs": 1}), [ABSENT, ABSENT]),
    ],
)
def test_a_speed_up_is_shown_only_between_actor_counts(second, speed_ups):
    add_scaling(points := [fakes.point(1, 100), second])
    assert [row[3] for row in throughput(fakes.sweep(*points)).rows] == speed_ups


@pytest.mark.parametrize("dropped", [5, 40])
def test_training_says_when_many_of_its_samples_were_dropped(dropped):
    ledger = Ledger(collected=100, used=100 - dropped, dropped=dropped)
    page = render(fakes.train(training=replace(fakes.training(), ledger=ledger)), "html")
    assert (f"{dropped}% of the samples were too stale" in page) == (dropped == 40)
