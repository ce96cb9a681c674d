"""Waiting actors, whose true ceiling is known: accuracy, scaling, and forecasts put to the test."""

from benchmarks.page import against, ratios, spread, table
from benchmarks.workloads import WAIT_MS, WAITING
from rollbench.bench import sweep
from rollbench.bench.recommendation import rate
from rollbench.bench.report.figures import figure, interval

REPEATS = 3
_HEAVY_LEARNER = {"hidden": (256, 256), "epochs": 32}


def waiting() -> str:
    result = sweep(**WAITING, actors=(1, 4, 16), repeats=REPEATS)
    rows = []
    for point in result.points:
        values, ceiling = rate(point).values, point.actors * 1000 / WAIT_MS
        shares = f"{min(values) / ceiling:.1%} to {max(values) / ceiling:.1%}"
        rows.append((point.actors, spread(values), figure(ceiling), shares, point.ledger.balanced))
    one, most = (rate(point).values for point in (result.points[0], result.points[-1]))
    efficiency = [ratio / 16 for ratio in ratios(most, one)]
    return (
        table(["actors", "samples/s", "ceiling", "share of it", "ledger balances"], rows)
        + f"\n\n16 actors ÷ 16 times one actor: {spread(efficiency)}. "
        + f"Target {against(efficiency, 0.9)}."
    )


def forecast() -> str:
    rows = []
    for name, learner in (("light", {}), ("heavy", _HEAVY_LEARNER)):
        options = WAITING | learner | {"repeats": REPEATS}
        forecasts = sweep(**options, actors=(1, 2, 3), forecast=(12, 16)).forecast
        for told, found in zip(forecasts, sweep(**options, actors=(12, 16)).points, strict=True):
            expected = told.samples_per_second
            error = expected.median / rate(found).median - 1
            rows.append(
                (
                    name,
                    told.actors,
                    f"{figure(expected.median)} ({interval(expected)}), {told.bottleneck}",
                    f"{figure(rate(found).median)}, {found.bottleneck}",
                    f"{error:+.1%}" + ("" if abs(error) <= 0.15 else " **missed**"),
                )
            )
    return table(["learner", "actors", "forecast", "then measured", "error (target 15%)"], rows)
