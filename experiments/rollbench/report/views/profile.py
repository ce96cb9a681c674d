"""The view of a `profile` result: the rates, and each role's most expensive functions."""

from pathlib import PurePath
from typing import get_args

from rollbench.core.metrics.timers import Phase
from rollbench.report.view import (
    Row,
    TextTable,
    View,
)
from rollbench.report.views.micro import CASE_COLUMNS, case_failures, case_rows
from rollbench.report.views.run import run_view, tables_page
from rollbench.results.figures import ABSENT, figure, fixed, interval, joined, times
from rollbench.results.micro import Case
from rollbench.results.profile import PROFILED, UNPROFILED, Function, ProfileResult, RoleProfile

_SHOWN = 10
_LEGEND = (
    "* marks your code, whose own time includes the libraries that it calls. → names a library "
    "function that takes over half of that time. Time in Ray's get_objects, or in rollbench's "
    "calls of socket.recv and select.select, is spent waiting for another role."
)
_TITLES = {
    "env": "The env alone",
    "actors": "Actors",
    "inference": "Inference server",
    "learner": "Learner",
    "process": "Training, in one process",
}


def tables(result: ProfileResult) -> list[TextTable]:
    functions = [_functions(role, role is result.roles[-1]) for role in result.roles]
    return [_rates(result), _stages(result), *functions]


def summary(result: ProfileResult) -> list[str]:
    lines = [] if result.status == "complete" else [f"The run's status is {result.status}."]
    for role in result.roles:
        if yours := next((function for function in role.functions if function.yours), None):
            lines.append(
                f"{_TITLES.get(role.role, role.role)}: {role.your_seconds / role.seconds:.0%} of "
                f"the time is in your code, most of all in {_place(yours)}."
            )
    if files := [name for role in result.roles for name in role.files]:
        lines.append(f"The full profiles are beside result.json: {joined(files)}.")
    return lines


def _rates(result: ProfileResult) -> TextTable:
    cases = {(case.suite, case.name): case for case in result.cases}
    stages = dict.fromkeys(case.suite for case in result.cases)
    return TextTable(
        "Speed, and what the profiler costs",
        ["", "per second", "95% interval", "profiled", "overhead"],
        [_rate(cases[stage, UNPROFILED], cases[stage, PROFILED]) for stage in stages],
        ["The profiler makes small functions look costlier than they are."],
    )


def _rate(plain: Case, profiled: Case) -> list[str]:
    name = f"{plain.suite}, {plain.unit}"
    if plain.per_second is None:
        return [name, plain.status, "", "", ""]
    rate = plain.per_second.median
    slowed = profiled.per_second.median if profiled.per_second else None
    overhead = times(rate / slowed) if slowed else ABSENT
    return [name, figure(rate), interval(plain.per_second), figure(slowed), overhead]


def _stages(result: ProfileResult) -> TextTable:
    seen = {phase for shares in result.time.values() for phase in shares}
    order = [phase for phase in get_args(Phase) if phase in seen]
    return TextTable(
        "Time by stage, unprofiled",
        ["role", *(phase.replace("_", " ") for phase in order)],
        [
            [role, *(fixed(shares.get(phase), ".0%") for phase in order)]
            for role, shares in result.time.items()
        ],
    )


def _functions(role: RoleProfile, last: bool) -> TextTable:
    return TextTable(
        f"{_TITLES.get(role.role, role.role)}: {figure(role.seconds)} s profiled",
        ["own", "total", "calls", "function"],
        [
            [
                f"{function.own_seconds / role.seconds:.1%}",
                f"{function.total_seconds / role.seconds:.1%}",
                f"{function.calls:,}",
                f"{'*' if function.yours else ' '} {_place(function)}",
            ]
            for function in role.functions[:_SHOWN]
        ],
        [_LEGEND] if last else [],
        text_columns=frozenset({3}),
        ragged=True,
    )


def _place(function: Function) -> str:
    place = f" ({PurePath(function.file).name}:{function.line})" if function.file else ""
    return function.name + place + (f" → {function.mostly_in}" if function.mostly_in else "")


def _rows(result: ProfileResult) -> list[Row]:
    rows = [row for row in case_rows(result.cases) if row["kind"] == "case"]
    for role, shares in result.time.items():
        rows += [{"kind": "stage", "role": role, "stage": s, "share": x} for s, x in shares.items()]
    for each in result.roles:
        for function in each.functions:
            share = function.own_seconds / each.seconds
            rows.append({"kind": "function", "role": each.role, "share": share, **dict(function)})
    return rows


VIEW: View[ProfileResult] = run_view(
    tables=tables,
    answer=summary,
    failures=case_failures,
    page=lambda result: tables_page(tables(result)),
    columns=(*CASE_COLUMNS, "role", *Function.model_fields),
    rows=_rows,
    title="Profile of {}",
)
