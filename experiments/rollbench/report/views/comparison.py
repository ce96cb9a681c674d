"""The view of a comparison between two results, for the terminal and as Markdown."""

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
from rollbench.report.text import markdown_block, markdown_code, markdown_table
from rollbench.report.view import (
    Paragraph,
    StyledLine,
    TextTable,
    View,
    error_lines,
    warning_lines,
)
from rollbench.report.views.sweep_tables import POINT_HEADING
from rollbench.results.figures import ABSENT, counted, duration, figure, fixed, joined


def _on_env(comparison: Comparison, quoted: Callable[[str], str]) -> str:
    """Return " on ENV" for a heading, or nothing for micro-benchmarks, which mostly use no env."""
    return "" if comparison.kind == "micro" else f" on {quoted(comparison.env)}"


def has_variants(comparison: Comparison) -> bool:
    """Return whether any point's name holds typed --vary values, which need escaping."""
    keys = [*comparison.only_in_base, *comparison.only_in_new]
    return any(key[2:] for key in keys) or any(
        isinstance(point, PointComparison) and point.overrides for point in comparison.points
    )


def rates_table(comparison: Comparison) -> TextTable:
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
        text_columns=frozenset({0, 6}),
    )


def shift_tables(comparison: Comparison, quoted: Callable[[str], str] = str) -> list[TextTable]:
    """Return tables of the phases and functions whose time per sample changed.

    `quoted` escapes the user's text in the titles.
    """
    return [
        TextTable(
            f"{heading}{_at(comparison, point, quoted)}",
            ["BASE", "NEW", "change", name],
            [
                [duration(each.base), duration(each.new), _signed_change(each), each.name]
                for each in found
            ],
            text_columns=frozenset({3}),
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
    """Return a sentence for each changed point that names where its time changed most."""
    lines = []
    for point in comparison.points:
        largest = [f"in {each.name} ({_signed_change(each)} a sample)" for each in point.phases[:1]]
        largest += [f"in your function {quoted(each.name)}" for each in point.functions[:1]]
        if largest:
            where = _at(comparison, point, quoted)
            lines.append(f"The largest change{where} is {', and '.join(largest)}.")
    return lines


def errors(comparison: Comparison) -> list[tuple[str, str]]:
    return [(title(point), point.error) for point in comparison.points if point.error]


def conclusion(comparison: Comparison) -> str:
    """Return the comparison's verdict, which says whether there is a regression."""
    if comparison.kind == "ab":
        return _paired_conclusion(comparison)
    counts = Counter(point.change.replace("no change", "unchanged") for point in comparison.points)
    tally = joined([f"{n} {outcome}" for outcome, n in counts.most_common()])
    if comparison.regressed:
        opening = "Regression"
    else:
        opening = "No regression shown" if counts["inconclusive"] else "No regression"
    noun = "point" if comparison.kind in ("sweep", "measure") else "case"
    text = (
        f"{opening}: of {counted(len(comparison.points), noun)}, {tally} {_criteria(comparison)}."
    )
    if comparison.machine_ratio and any(point.drifted for point in comparison.points):
        text += (
            f" During NEW, the machine ran a fixed workload at {comparison.machine_ratio:.2f} "
            "times its speed during BASE, and that drift could account for the result. Use "
            "`rollbench ab`, which has both versions take turns."
        )
    elif any(p.change == "inconclusive" and p.ratio is not None for p in comparison.points):
        text += " More --repeats or --seconds narrow the intervals."
    return text


def _paired_conclusion(comparison: Comparison) -> str:
    (case,) = comparison.points
    if case.change == "failed":
        return "Regression: NEW failed."
    change, terms = f"{abs(1 - (case.ratio or 1)):.1%}", _criteria(comparison)
    return {
        "slower": f"Regression: NEW is {change} slower {terms}.",
        "faster": f"No regression: NEW is {change} faster {terms}.",
        "no change": f"No regression: NEW is as fast as BASE {terms}.",
        "inconclusive": f"No regression shown: it is inconclusive {terms}. "
        "Any warnings say why; otherwise a larger --budget narrows the interval.",
    }[case.change]


def _criteria(comparison: Comparison) -> str:
    return f"(threshold {comparison.threshold * 100:g}%, p < {SIGNIFICANCE})"


def _at(
    comparison: Comparison, point: PointComparison | CaseComparison, quoted: Callable[[str], str]
) -> str:
    name = quoted(title(point)) if has_variants(comparison) else title(point)
    return "" if comparison.kind == "ab" else f" at {name}"


def _signed_change(shift: CostChange) -> str:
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


def tables(comparison: Comparison) -> list[TextTable]:
    return [rates_table(comparison), *shift_tables(comparison)]


def _paragraphs(comparison: Comparison) -> list[Paragraph]:
    differences = [
        StyledLine(
            f"{each.name}: {each.base or '(empty)'} → {each.new or '(empty)'}"
            + (" (can change the speed)" if each.affects_speed else "")
        )
        for each in comparison.differences
    ]
    verdict = StyledLine(conclusion(comparison), "error" if comparison.regressed else "strong")
    return [
        error_lines(errors(comparison)),
        differences,
        warning_lines(comparison.warnings),
        [verdict, *map(StyledLine, causes(comparison, str))],
    ]


def as_markdown(comparison: Comparison) -> list[str]:
    table = rates_table(comparison)
    varied = has_variants(comparison)
    named = markdown_code if varied else str
    rows = [
        [
            markdown_code(name, in_table=True) if varied else name,
            *(f"**{cell}**" if cell in ("slower", "failed") else cell for cell in cells),
        ]
        for name, *cells in table.rows
    ]
    # The warnings of `ab` may hold the env's name, which is the user's text.
    quoted = markdown_code if comparison.kind == "ab" else named
    return [
        f"### {table.title}{_on_env(comparison, markdown_code)}",
        f"**{conclusion(comparison)}**",
        *causes(comparison, markdown_code),
        markdown_table(table.headings, rows, table.text_columns),
        *map(named, table.notes),
        *map(_markdown_shifts, shift_tables(comparison, markdown_code)),
        *(f"{named(name)} failed:\n\n{markdown_block(text)}" for name, text in errors(comparison)),
        "\n".join(f"- **Warning:** {quoted(warning)}" for warning in comparison.warnings),
        _markdown_differences(comparison),
    ]


def _markdown_shifts(table: TextTable) -> str:
    rows = [[*figures, markdown_code(name, in_table=True)] for *figures, name in table.rows]
    return f"{table.title}:\n\n{markdown_table(table.headings, rows, table.text_columns)}"


def _markdown_differences(comparison: Comparison) -> str:
    rows = [
        [
            *(markdown_code(text, in_table=True) for text in (each.name, each.base, each.new)),
            "**yes**" if each.affects_speed else "no",
        ]
        for each in comparison.differences
    ]
    headings = ["differs", "BASE", "NEW", "can change the speed"]
    return markdown_table(headings, rows, text_columns=range(len(headings))) if rows else ""


VIEW = View[Comparison](
    title=lambda comparison: f"NEW against BASE{_on_env(comparison, str)}",
    tables=tables,
    paragraphs=_paragraphs,
    markdown=as_markdown,
)
