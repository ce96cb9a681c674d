"""Measures how the rate scales with actors whose envs only wait, so that the ceiling is known.

Each actor steps one `Synthetic-v0` that waits 5 ms a step, so it can never exceed 200 samples per
second. The batch is 256, and there are 3 interleaved repeats. The ceiling counts only the wait. It
leaves out the sleep's overshoot, the other work in a step, and inference.
"""

from benchmarks.page import against, ratios, spread, table
from benchmarks.workloads import WAIT_MS, WAITING
from rollbench.analysis.recommendation import rate
from rollbench.bench import sweep
from rollbench.results.figures import figure

REPEATS = 3


def waiting() -> str:
    result = sweep(**WAITING, actors=(1, 16, 32), repeats=REPEATS)
    rows = []
    for point in result.points:
        values, ceiling = rate(point).values, point.actors * 1000 / WAIT_MS
        shares = f"{min(values) / ceiling:.1%} to {max(values) / ceiling:.1%}"
        rows.append((point.actors, spread(values), figure(ceiling), shares, point.ledger.balanced))
    one, most = (rate(point).values for point in (result.points[0], result.points[-1]))
    efficiency = [ratio / 32 for ratio in ratios(most, one)]
    return (
        table(["actors", "samples/s", "ceiling", "share of it", "ledger balances"], rows)
        + f"\n\n32 actors ÷ 32 times one actor: {spread(efficiency)}. "
        + f"Target {against(efficiency, 0.9)}."
    )
