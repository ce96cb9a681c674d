"""What a comparison says, for the terminal and Markdown to lay out."""

from collections import Counter

from rollbench.bench.comparison import SIGNIFICANCE, Comparison, PointComparison
from rollbench.bench.report.figures import ABSENT, configuration, counted, figure, fixed, joined
from rollbench.bench.report.tables import POINT_HEADING, Table


def table(comparison: Comparison) -> Table:
    notes = [
        f"Only in {side}, so not compared: {', '.join(f'{n} × {envs}' for n, envs in points)}."
        for side, points in (("BASE", comparison.only_in_base), ("NEW", comparison.only_in_new))
        if points
    ]
    return Table(
        "Samples per second",
        [POINT_HEADING, "BASE", "NEW", "ratio", "95% interval", "p", "change"],
        [_row(point) for point in comparison.points],
        notes,
        words=frozenset({0, 6}),
    )


def errors(comparison: Comparison) -> list[tuple[str, str]]:
    return [(configuration(point), point.error) for point in comparison.points if point.error]


def conclusion(comparison: Comparison) -> str:
    counts = Counter(point.change for point in comparison.points)
    outcomes = {
        "slower": "slower",
        "failed": "failed",
        "faster": "faster",
        "no change": "unchanged",
        "inconclusive": "inconclusive",
    }
    tally = joined([f"{n} {outcomes[change]}" for change, n in counts.most_common()])
    if comparison.regressed:
        opening = "Regression"
    else:
        opening = "No regression shown" if counts["inconclusive"] else "No regression"
    text = (
        f"{opening}: of {counted(len(comparison.points), 'point')}, {tally} "
        f"(threshold {comparison.threshold * 100:g}%, p < {SIGNIFICANCE})."
    )
    if any(p.change == "inconclusive" and p.ratio is not None for p in comparison.points):
        text += " More --repeats or --seconds narrow the intervals."
    return text


def _row(point: PointComparison) -> list[str]:
    tiny = point.p_value is not None and point.p_value < 0.001
    return [
        f"{point.actors} × {point.envs_per_actor}",
        figure(point.base.median if point.base else None),
        figure(point.new.median if point.new else None),
        fixed(point.ratio, ".3f"),
        ABSENT if point.low is None else f"{point.low:.3f} to {point.high:.3f}",
        "<0.001" if tiny else fixed(point.p_value, ".3f"),
        point.change,
    ]
