"""The parts that the views of all runs share. A run is any result stored as a result.json."""

from collections.abc import Callable, Sequence
from dataclasses import fields
from typing import TypeVar

from rollbench.analysis.compare.differences import changed_settings
from rollbench.config.settings import algorithm_title
from rollbench.core.metrics.ledger import Ledger
from rollbench.core.metrics.measurements import CopyFigures
from rollbench.report.text import printable
from rollbench.report.view import (
    Page,
    Paragraph,
    Row,
    Sheet,
    TextTable,
    View,
    answer_lines,
    error_lines,
    next_step,
    warning_lines,
)
from rollbench.results.common import RunResult
from rollbench.results.figures import duration, joined, setting
from rollbench.results.store import Stored

Result = TypeVar("Result", bound=Stored)
Failures = list[tuple[str, str | None]]

_RUN_COLUMNS = ("env", "algo", "label")


def run_view(
    *,
    tables: Callable[[Result], list[TextTable]],
    answer: Callable[[Result], list[str]],
    failures: Callable[[Result], Failures],
    page: Callable[[Result], Page],
    columns: Sequence[str],
    rows: Callable[[Result], list[Row]],
    title: str = "{}",
    has_answer_format: bool = False,
    next_command: Callable[[Result], str | None] = lambda result: None,
) -> View[Result]:
    """Build the view of a kind of run, adding the errors, warnings, settings and machine.

    `failures` returns the name of each part of the run, such as a point, with its error or None.
    `title` is a format string around a phrase such as "PPO on CartPole-v1". The template of
    `page` must extend run.html.jinja. Tables without rows are left out.
    """

    def paragraphs(result: Result) -> list[Paragraph]:
        errors = error_lines(_errors(result, failures(result)))
        closing = [*answer_lines(answer(result)), *next_step(next_command(result))]
        return [errors, warning_lines(result.warnings), closing]

    def html(result: Result) -> Page:
        own, changed = page(result), changed_settings(result.kind, result.config)
        shared = {
            "leading": [],
            "result": result,
            "answer": answer(result),
            "command": next_command(result),
            "errors": _errors(result, failures(result)),
            "settings": {name: setting(value) for name, value in changed.items()},
            "machine": _machine(result),
        }
        return Page(own.template, shared | own.values)

    def answer_alone(result: Result) -> list[str]:
        return [
            *answer(result),
            *(printable(each.text) for each in next_step(next_command(result))),
        ]

    def csv(result: Result) -> Sheet:
        run: Row = {name: str(result.config.get(name, "")) for name in _RUN_COLUMNS}
        return Sheet([*_RUN_COLUMNS, *columns], [run | row for row in rows(result)])

    return View(
        title=lambda result: heading(result, title),
        tables=lambda result: [table for table in tables(result) if table.rows],
        paragraphs=paragraphs,
        html=html,
        csv=csv,
        answer=answer_alone if has_answer_format else None,
    )


def tables_page(tables: list[TextTable]) -> Page:
    """Make the page of a run that shows only tables, and so needs no template of its own.

    The first table that has rows stands in place of a chart.
    """
    shown = [table for table in tables if table.rows]
    return Page("run.html.jinja", {"leading": shown[:1], "sections": shown[1:]})


def _errors(result: RunResult, failures: Failures) -> list[tuple[str, str]]:
    """List the points or benchmark cases that failed, grouped by their error message."""
    failed: dict[str, list[str]] = {}
    for name, error in failures:
        if error:
            failed.setdefault(error, []).append(name)
    if result.error:
        failed.setdefault(result.error, ["The run"])
    return [(", ".join(names), message) for message, names in failed.items()]


def heading(result: RunResult, title: str = "{}") -> str:
    """Return a run's title, such as "PPO on CartPole-v1", followed by its label if it has one."""
    config = result.config
    points = getattr(result, "points", [])
    varied = [p.overrides["algo"] for p in points if "algo" in p.overrides]
    algos = varied or [config.get("algo", "")]
    names = joined(list(dict.fromkeys(algorithm_title(str(each)) for each in algos)))
    names = str(config["algo"]) if "command" in config else names
    title = title.format(f"{names} on {config.get('env', '')}")
    return f"{title}: {config['label']}" if config.get("label") else title


def ledger_table(first_heading: str, ledgers: dict[str, Ledger]) -> TextTable:
    named = [(name, each) for name, each in ledgers.items() if each != Ledger()]
    has_erased = any(each.erased for _, each in named)
    terms = [each.name for each in fields(Ledger) if has_erased or each.name != "erased"]
    return TextTable(
        "Ledger",
        [first_heading, *terms],
        [[name, *(f"{getattr(each, term):,}" for term in terms)] for name, each in named],
        [f"The ledger does not balance at {name}." for name, each in named if not each.balanced]
        + ["Erased samples had been used, and were still in a shard that was lost."] * has_erased,
    )


def copies_table(heading: str, named: dict[str, CopyFigures]) -> TextTable:
    rows = [
        [
            name,
            *map(duration, (each.step_median, each.step_p99, each.step_slowest)),
            f"{each.straggling:.0%}",
            f"{min(each.shares):.1%} to {max(each.shares):.1%}",
        ]
        for name, each in named.items()
    ]
    headings = [heading, "median step", "p99", "slowest", "straggling", "each env's share"]
    uneven = any(max(each.shares) > 1.2 * min(each.shares) for each in named.values())
    note = "Faster copies and episodes supply more samples, so the policy learns more from them."
    return TextTable("Env copies", headings, rows, [note] * uneven)


def _machine(result: RunResult) -> dict[str, str]:
    machine = result.machine
    facts = {
        "host": machine.hostname,
        "platform": machine.platform,
        "CPU": machine.cpu,
        "usable cores": f"{machine.usable_cores:g}",
        "memory": f"{machine.memory_bytes / 2**30:.1f} GiB",
        "GPUs": ", ".join(machine.gpus) or "none",
        "threads": ", ".join(f"{role} {count}" for role, count in result.threads.items()),
        "commit": machine.commit or "none",
    }
    if result.startup_seconds is not None:
        facts["start-up"] = f"{result.startup_seconds:.1f} s"
    return facts | machine.versions
