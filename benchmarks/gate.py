"""Measures how often `compare` raises a false alarm, and how often it catches a 20% slowdown.

There are 41 real sweeps of 2 waiting actors, with a batch of 32 and the default `--seconds`,
`--repeats` and `--threshold`. Every other sweep waits 6.25 ms a step instead of 5 ms. Each 5 ms
sweep is compared with the next sweep of either kind.
"""

from collections import Counter
from itertools import pairwise

from benchmarks import rig
from benchmarks.page import table
from benchmarks.workloads import WAIT_MS, WAITING
from rollbench.bench import compare, sweep
from rollbench.results.sweep import SweepResult

COMPARISONS = 20


def gate() -> str:
    # The sweeps share one Ray, since starting it 41 times would make the benchmark 50% longer.
    with rig.shared(2):
        same, slower = [_sweep(WAIT_MS)], []
        for _ in range(COMPARISONS):
            slower.append(_sweep(WAIT_MS / 0.8))
            same.append(_sweep(WAIT_MS))
    rows = []
    for name, pairs, target in (
        ("identical", pairwise(same), "at most 1"),
        ("20% slower", zip(same[:-1], slower, strict=True), "at least 19"),
    ):
        comparisons = [compare(base, new) for base, new in pairs]
        outcomes = Counter(point.change for each in comparisons for point in each.points)
        shown = ", ".join(f"{count} {outcome}" for outcome, count in outcomes.most_common())
        alarms = sum(each.regressed for each in comparisons)
        rows.append((name, f"{alarms} of {COMPARISONS}", target, shown))
    return table(["NEW is", "regressions", "target", "outcomes"], rows)


def _sweep(wait_ms: float) -> SweepResult:
    return sweep(**WAITING | {"env_kwargs": {"wait_ms": wait_ms}, "actors": 2, "batch_size": 32})
