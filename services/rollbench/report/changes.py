"""What a comparison says, for the terminal and Markdown to lay out."""

from collections import Counter
from collections.abc import Callable

from rollbench.analysis.comparison import (
    SIGNIFICANCE,
    CaseComparison,
    Comparison,
    Key,
    PointComparison,
    title,
)
from rollbench.report.sweep_tables import POINT_HEADING
from rollbench.report.view import Table
from rollbench.results.figures import ABSENT, counted, figure, fixed, joined


def subject(comparison: Comparison, quoted: Callable[[str], str]) -> str:
    """The end of a heading. Most micro-benchmarks use no env."""
    return "" if comparison.kind == "micro" else f" on {quoted(comparison.env)}"


def table(comparison: Comparison) -> Table:
    notes = [
        f"Only in {side}, so not compared: {', '.join(map(_named, points))}."
        for side, points in (("BASE", comparison.only_in_base), ("NEW", comparison.only_in_new))
        if points
    ]
    sweep = comparison.kind == "sweep"
    return Table(
        "Samples per second" if sweep else "Items per second",
        [POINT_HEADING if sweep else "case", "BASE", "NEW", "ratio", "95% interval", "p", "change"],
        [_row(point) for point in comparison.points],
        notes,
        words=frozenset({0, 6}),
    )


def errors(comparison: Comparison) -> list[tuple[str, str]]:
    return [(title(point), point.error) for point in comparison.points if point.error]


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
    noun = "point" if comparison.kind == "sweep" else "case"
    text = (
        f"{opening}: of {counted(len(comparison.points), noun)}, {tally} "
        f"(threshold {comparison.threshold * 100:g}%, p < {SIGNIFICANCE})."
    )
    if any(p.change == "inconclusive" and p.ratio is not None for p in comparison.points):
        text += " More --repeats or --seconds narrow the intervals."
    return text


def _named(key: Key) -> str:
    return f"{key[0]}{': ' if isinstance(key[0], str) else ' × '}{key[1]}"


def _row(point: PointComparison | CaseComparison) -> list[str]:
    tiny = point.p_value is not None and point.p_value < 0.001
    return [
        title(point)
        if isinstance(point, CaseComparison)
        else _named((point.actors, point.envs_per_actor)),
        figure(point.base.median if point.base else None),
        figure(point.new.median if point.new else None),
        fixed(point.ratio, ".3f"),
        ABSENT if point.low is None else f"{point.low:.3f} to {point.high:.3f}",
        "<0.001" if tiny else fixed(point.p_value, ".3f"),
        point.change,
    ]
