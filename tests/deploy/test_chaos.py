"""A slice of the chaos benchmark: each command, side by side, under a few of its faults."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmarks import chaos, chaos_runs
from benchmarks.chaos_faults import Fault

pytestmark = [pytest.mark.hosts, pytest.mark.timeout(900)]

SLICE = {
    chaos_runs.TrainOffPolicy: [("learner", "stop"), ("replay", "kill"), ("driver", "kill")],
    chaos_runs.Served: [("everything", "short stop"), ("service", "kill")],
    chaos_runs.ClusterSweep: [("second host", "short stop"), ("actor", "stop")],
}


def test_nothing_is_lost_left_late_or_mismeasured():
    tally = chaos.Tally()
    with ThreadPoolExecutor() as pool:
        planned = [(kind, [Fault(*each) for each in faults]) for kind, faults in SLICE.items()]
        list(pool.map(lambda run: chaos.inflict(*run, 0, tally), planned))
    assert not tally.broken
    assert len(tally.made) == 7 and tally.seen.points and tally.seen.ledgers > 3
