"""What a comparison says, for the terminal and Markdown to lay out."""

from collections import Counter
from collections.abc import Callable

from rollbench.analysis.compare.comparison import (
    SIGNIFICANCE,
    CaseComparison,
    Comparison,
    Key,
    PointComparison,
    title,
)
from rollbench.analysis.compare.cost_changes import CostChange
from rollbench.report.sweep_tables import POINT_HEADING
from rollbench.report.view import TextTable
from rollbench.results.figures import ABSENT, counted, duration, figure, fixed, joined


def subject(comparison: Comparison, quoted: Callable[[str], str]) -> str:
    """The end of a heading. Most micro-benchmarks use no env."""
    return "" if comparison.kind == "micro" else f" on {quoted(comparison.env)}"


def has_variants(comparison: Comparison) -> bool:
    """If so, the points' names hold the user's text."""
    keys = [*comparison.only_in_base, *comparison.only_in_new]
    return any(key[2:] for key in keys) or any(
        isinstance(point, PointComparison) and point.overrides for point in comparison.points
    )


def table(comparison: Comparison) -> TextTable:
    notes = [
        f"Only in {side}, so not compared: {', '.join(map(_named, points))}."
        for side, points in (("BASE", comparison.only_in_base), ("NEW", comparison.only_in_new))
        if points
    ]
    units = {"sweep": "Samples", "ab": "Samples", "measure": "Env steps collected"}
    first = {"sweep": POINT_HEADING, "measure": "actors"}.get(comparison.kind, "case")
    return TextTable(
        f"{units.get(comparison.kind, 'Items')} per second",
        [first, "BASE", "NEW", "ratio", "95% interval", "p", "change"],
        [_row(point) for point in comparison.points],
        notes,
        words=frozenset({0, 6}),
    )


def shift_tables(comparison: Comparison, quoted: Callable[[str], str] = str) -> list[TextTable]:
    """The names of functions are the user's text."""
    return [
        TextTable(
            f"{heading}{_at(comparison, point, quoted)}",
            ["BASE", "NEW", "change", name],
            [[duration(each.base), duration(each.new), _gain(each), each.name] for each in found],
            words=frozenset({3}),
            ragged=True,
        )
        for point in comparison.points
        for heading, name, found in (
            ("Time per sample", "phase", point.phases),
            ("Profiled time per sample", "function", point.functions),
        )
        if found
    ]


def causes(comparison: Comparison, quoted: Callable[[str], str]) -> list[str]:
    lines = []
    for point in comparison.points:
        largest = [f"in {each.name} ({_gain(each)} a sample)" for each in point.phases[:1]]
        largest += [f"in your function {quoted(each.name)}" for each in point.functions[:1]]
        if largest:
            where = _at(comparison, point, quoted)
            lines.append(f"The largest change{where} is {', and '.join(largest)}.")
    return lines


def errors(comparison: Comparison) -> list[tuple[str, str]]:
    return [(title(point), point.error) for point in comparison.points if point.error]


def conclusion(comparison: Comparison) -> str:
    if comparison.kind == "ab":
        return _paired_conclusion(comparison)
    counts = Counter(point.change.replace("no change", "unchanged") for point in comparison.points)
    tally = joined([f"{n} {outcome}" for outcome, n in counts.most_common()])
    if comparison.regressed:
        opening = "Regression"
    else:
        opening = "No regression shown" if counts["inconclusive"] else "No regression"
    noun = "point" if comparison.kind in ("sweep", "measure") else "case"
    text = f"{opening}: of {counted(len(comparison.points), noun)}, {tally} {_terms(comparison)}."
    if comparison.machine_ratio and any(point.drifted for point in comparison.points):
        text += (
            f" The machine ran fixed work at {comparison.machine_ratio:.2f} times its speed in "
            "BASE, and its drift could account for the result. Use `rollbench ab`, which has "
            "both versions take turns."
        )
    elif any(p.change == "inconclusive" and p.ratio is not None for p in comparison.points):
        text += " More --repeats or --seconds narrow the intervals."
    return text


def _paired_conclusion(comparison: Comparison) -> str:
    (case,) = comparison.points
    if case.change == "failed":
        return "Regression: NEW failed."
    change, terms = f"{abs(1 - (case.ratio or 1)):.1%}", _terms(comparison)
    return {
        "slower": f"Regression: NEW is {change} slower {terms}.",
        "faster": f"No regression: NEW is {change} faster {terms}.",
        "no change": f"No regression: NEW is as fast as BASE {terms}.",
        "inconclusive": f"No regression shown: it is inconclusive {terms}. "
        "Any warnings say why; otherwise a larger --budget narrows the interval.",
    }[case.change]


def _terms(comparison: Comparison) -> str:
    return f"(threshold {comparison.threshold * 100:g}%, p < {SIGNIFICANCE})"


def _at(
    comparison: Comparison, point: PointComparison | CaseComparison, quoted: Callable[[str], str]
) -> str:
    name = quoted(title(point)) if has_variants(comparison) else title(point)
    return "" if comparison.kind == "ab" else f" at {name}"


def _gain(shift: CostChange) -> str:
    return f"{'+' if shift.new > shift.base else '-'}{duration(abs(shift.new - shift.base))}"


def _named(key: Key) -> str:
    name = f"{key[0]}{': ' if isinstance(key[0], str) else ' × '}{key[1]}".removesuffix(" × 0")
    return name + "".join(f" ({variant})" for variant in key[2:] if variant)


def _row(point: PointComparison | CaseComparison) -> list[str]:
    tiny = point.p_value is not None and point.p_value < 0.001
    return [
        title(point) if isinstance(point, CaseComparison) else _named(point.key),
        figure(point.base.median if point.base else None),
        figure(point.new.median if point.new else None),
        fixed(point.ratio, ".3f"),
        ABSENT if point.low is None else f"{point.low:.3f} to {point.high:.3f}",
        "<0.001" if tiny else fixed(point.p_value, ".3f"),
        point.change,
    ]
