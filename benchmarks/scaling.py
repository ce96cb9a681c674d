"""Waiting actors, whose true ceiling is known: accuracy and scaling."""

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
