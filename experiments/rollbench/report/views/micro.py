"""The view of a `micro` result, with tables for each suite of micro-benchmarks."""

from functools import partial

from rollbench.report.view import (
    Row,
    TextTable,
    View,
)
from rollbench.report.views.run import run_view, tables_page
from rollbench.results.figures import ABSENT, counted, duration, figure, fixed, interval
from rollbench.results.micro import Case, Facts, MicroResult, Spread
from rollbench.results.profile import ProfileResult

_TIMED_SEPARATELY = {
    "first reset": "first_reset_seconds",
    "first step": "first_call_seconds",
    "later resets": "reset_seconds",
}
_SPREAD = ("least", "p10", "median", "p90", "p99", "greatest")
CASE_COLUMNS = (
    *("kind", "suite", "case", "status", "unit", "repeats", "per_second", "low", "high"),
    *(f"{name}_seconds" for name in Spread.model_fields),
    *("setup_seconds", *Facts.model_fields, "stage", "share", "error"),
)
_UNEVEN = ("env", "vector")
"""The suites whose calls run the user's code, and whose call times can therefore vary widely."""


def tables(result: MicroResult, *, brief: bool = False) -> list[TextTable]:
    """Return each suite's tables. With `brief`, only env suites show the spread of call times."""
    found = []
    for suite, call in result.suites.items():
        cases = [case for case in result.cases if case.suite == suite]
        measured = [case for case in cases if case.per_second]
        found.append(_rates(suite, call, cases))
        if suite in _UNEVEN or not brief:
            found.append(_calls(suite, measured))
        found += [_stages(suite, measured), _first_calls(suite, measured)]
    return found


def summary(result: MicroResult) -> list[str]:
    measured = sum(case.status == "ok" for case in result.cases)
    failed = sum(case.status == "failed" for case in result.cases)
    line = f"Measured {measured} of {counted(len(result.cases), 'case')}"
    line += f"; {failed} failed." if failed else "."
    return [line if result.status == "complete" else f"{line} The run's status is {result.status}."]


def _rates(suite: str, call: str, cases: list[Case]) -> TextTable:
    rows = []
    for case in cases:
        if case.per_second is None:
            rows.append([case.name, case.status, "", ""])
            continue
        mean = sum(each.seconds for each in case.repeats) / sum(each.calls for each in case.repeats)
        rate = case.per_second
        rows.append([case.name, figure(rate.median), interval(rate), duration(mean)])
    unit = cases[0].unit if cases else ""
    device = next((f" on {case.facts.device}" for case in cases if case.facts.device), "")
    sizes = {case.facts.bytes_per_transition for case in cases}
    notes = [call, *(f"A transition takes {size:,} bytes." for size in sizes if size)]
    table = TextTable(
        suite + device, ["case", f"{unit}/s", "95% interval", "mean call"], rows, notes
    )
    if any(case.facts.checksum for case in cases):
        table.add_column("checksum", [case.facts.checksum or ABSENT for case in cases])
    return table


def _calls(suite: str, cases: list[Case]) -> TextTable:
    rows = [
        [case.name, *(duration(getattr(case.call_seconds, name)) for name in _SPREAD)]
        for case in cases
        if case.call_seconds
    ]
    return TextTable(f"{suite}: one call", ["case", *_SPREAD], rows)


def _stages(suite: str, cases: list[Case]) -> TextTable:
    staged = [case for case in cases if case.parts]
    rows = [
        [stage.replace("_", " "), *(fixed(case.parts.get(stage), ".1%") for case in staged)]
        for stage in dict.fromkeys(stage for case in staged for stage in case.parts)
    ]
    return TextTable(f"{suite}: time by stage", ["stage", *(case.name for case in staged)], rows)


def _first_calls(suite: str, cases: list[Case]) -> TextTable:
    """Tabulate the first reset and step separately, because an env may compile on first use."""
    rows = [
        [case.name, *(duration(getattr(case.facts, name)) for name in _TIMED_SEPARATELY.values())]
        for case in cases
        if case.facts.first_reset_seconds is not None
    ]
    return TextTable(f"{suite}: timed separately", ["case", *_TIMED_SEPARATELY], rows)


def case_rows(cases: list[Case]) -> list[Row]:
    rows: list[Row] = []
    for case in cases:
        names: Row = {"suite": case.suite, "case": case.name}
        row = names | {"kind": "case", "status": case.status, "unit": case.unit}
        row |= {"setup_seconds": case.setup_seconds, "error": case.error}
        if rate := case.per_second:
            row |= {"per_second": rate.median, "low": rate.low, "high": rate.high}
            row |= {"repeats": len(rate.values), **dict(case.facts)}
            row |= {f"{name}_seconds": value for name, value in case.call_seconds or ()}
        rows.append(row)
        rows += [names | {"kind": "stage", "stage": s, "share": x} for s, x in case.parts.items()]
    return rows


def case_failures(result: MicroResult | ProfileResult) -> list[tuple[str, str | None]]:
    return [(f"{case.suite} ({case.name})", case.error) for case in result.cases]


VIEW: View[MicroResult] = run_view(
    tables=partial(tables, brief=True),
    answer=summary,
    failures=case_failures,
    page=lambda result: tables_page(tables(result)),
    columns=CASE_COLUMNS,
    rows=lambda result: case_rows(result.cases),
    title="Micro-benchmarks",
)
