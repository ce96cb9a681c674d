"""Runs a small part of the chaos benchmark: each command with a few of its faults."""

import pytest

from benchmarks import chaos, chaos_runs
from benchmarks.chaos_faults import Fault

pytestmark = [pytest.mark.hosts, pytest.mark.timeout(900)]

SLICE = {
    chaos_runs.TrainOffPolicy: [("learner", "stop"), ("replay", "kill"), ("driver", "kill")],
    chaos_runs.Served: [("everything", "short stop"), ("service", "kill")],
    chaos_runs.ClusterSweep: [("second host", "short stop"), ("actor", "stop")],
    chaos_runs.CentralSweep: [("inference", "kill")],
}


def test_nothing_is_lost_left_late_or_mismeasured():
    tally = chaos.Tally()
    # The commands run one at a time, since one's start-up would slow another's window.
    for kind, faults in SLICE.items():
        chaos.inflict(kind, [Fault(*each) for each in faults], 0, tally)
    assert not tally.broken
    assert len(tally.made) == 8 and tally.seen.points and tally.seen.ledgers > 3
