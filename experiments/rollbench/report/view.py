"""What a kind of result has to say, for the terminal, the page and the CSV to lay out."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import astuple, dataclass, field, fields
from typing import Any, Generic, TypeVar

from rollbench.config.settings import algorithm_title
from rollbench.core.metrics.ledger import Ledger
from rollbench.core.metrics.measurements import CopyFigures
from rollbench.results.common import RunResult
from rollbench.results.figures import duration, joined

Row = dict[str, object]
Result = TypeVar("Result", bound=RunResult)


@dataclass(frozen=True)
class TextTable:
    """Plain text throughout. The first column names the row."""

    title: str
    headings: list[str]
    rows: list[list[str]]
    notes: list[str] = field(default_factory=list)
    words: frozenset[int] = frozenset({0})  # columns that align left; figures align right
    emphasis: int | None = None  # a row
    ragged: bool = False  # the last column is free text, and may run over the line

    def add_column(self, heading: str, cells: Iterable[str]) -> None:
        self.headings.append(heading)
        for row, cell in zip(self.rows, cells, strict=True):
            row.append(cell)


@dataclass(frozen=True)
class View(Generic[Result]):
    tables: Callable[[Result], list[TextTable]]  # for the terminal
    answer: Callable[[Result], list[str]]
    failures: Callable[[Result], list[tuple[str, str | None]]]  # each part's name, and any error
    page: Callable[[Result], dict[str, Any]]  # for page.html.jinja, which skips empty `sections`
    columns: Sequence[str]
    rows: Callable[[Result], list[Row]]
    title: str = "{}"  # around "PPO on CartPole-v1"

    def errors(self, result: Result) -> list[tuple[str, str]]:
        """What failed, and its message. Parts that failed alike share an entry."""
        failed: dict[str, list[str]] = {}
        for name, error in self.failures(result):
            if error:
                failed.setdefault(error, []).append(name)
        if result.error:
            failed.setdefault(result.error, ["The run"])
        return [(", ".join(names), message) for message, names in failed.items()]


def heading(result: RunResult, title: str = "{}") -> str:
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
    return TextTable(
        "Ledger",
        [first_heading, *(each.name for each in fields(Ledger))],
        [[name, *(f"{count:,}" for count in astuple(each))] for name, each in named],
        [f"The ledger does not balance at {name}." for name, each in named if not each.balanced],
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
    note = "Quick envs and episodes give more of the samples, so the policy learns more from them."
    return TextTable("Env copies", headings, rows, [note] * uneven)
