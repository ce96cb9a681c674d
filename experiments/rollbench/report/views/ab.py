"""The view of an `ab` result: the two versions, and the comparison between them."""

from dataclasses import replace

from rollbench.analysis.compare.paired import as_comparison, doubts
from rollbench.report.view import Row, TextTable, View
from rollbench.report.views import comparison as comparison_view
from rollbench.report.views.run import run_view, tables_page
from rollbench.results.ab import AbResult, Effort
from rollbench.results.figures import ABSENT, counted, figure, fixed

_NAMED_FILES = 5
_FIGURES = [name for name in Effort.model_fields if name != "phases"]


def _versions(result: AbResult) -> TextTable:
    pauses = sum(pair.set_aside for pair in result.pairs)
    aside = f", of which {pauses} set aside" if pauses else ""
    pairs = counted(len(result.pairs), "pair")
    envs = counted(result.config["envs_per_actor"][0], "env")
    notes = [f"{pairs} in {figure(result.scope_seconds)} s{aside}, with {envs} on each side."]
    if result.longest_launch:
        notes.append(f"Each env was timed for up to {counted(result.longest_launch, 'step')}.")
    if changed := result.changed_files:
        more = f", and {len(changed) - _NAMED_FILES:,} more" if len(changed) > _NAMED_FILES else ""
        notes.append(f"Files that differ: {', '.join(changed[:_NAMED_FILES])}{more}.")
    if result.paced:
        notes.append("The env paces itself by the wall clock, so both sides ran at the same time.")
    notes += [
        f"The {each.scope} scope was measured first: NEW ÷ BASE was "
        f"{fixed(each.ratio, '.3f')} ({each.change})."
        for each in result.earlier_scopes
    ]
    return TextTable(
        "Versions",
        ["side", "from", "commit", "samples", "episodes"],
        [
            [side, each.name, each.commit or ABSENT, f"{did.samples:,.0f}", f"{did.episodes:,}"]
            for side, each, did in zip(
                ("BASE", "NEW"), (result.base, result.new), result.totals(), strict=True
            )
        ],
        notes,
        text_columns=frozenset({0, 1, 2}),
    )


def _tables(result: AbResult) -> list[TextTable]:
    return [_versions(result), *comparison_view.tables(as_comparison(result))]


def _answer(result: AbResult) -> list[str]:
    comparison = as_comparison(result)
    status = [] if result.status == "complete" else [f"The run's status is {result.status}."]
    conclusion = comparison_view.conclusion(comparison)
    if result.inconclusive and result.pairs and doubts(result):
        conclusion = "No regression shown: it is inconclusive, for the reasons in the warnings."
    return [conclusion, *comparison_view.causes(comparison, str), *status]


def _rows(result: AbResult) -> list[Row]:
    return [
        {"pair": number, "side": side}
        | pair.model_dump(include={"whole", "set_aside"})
        | effort.model_dump(exclude={"phases"})
        for number, pair in enumerate(result.pairs, start=1)
        for side, effort in (("base", pair.base), ("new", pair.new))
    ]


_RUN_VIEW: View[AbResult] = run_view(
    tables=_tables,
    answer=_answer,
    failures=lambda result: [("NEW", result.new.error)],
    page=lambda result: tables_page(_tables(result)),
    columns=("pair", "side", "whole", "set_aside", *_FIGURES),
    rows=_rows,
    title="NEW against BASE, {}",
)
VIEW = replace(
    _RUN_VIEW, markdown=lambda result: comparison_view.as_markdown(as_comparison(result))
)
