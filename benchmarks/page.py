"""Writes a benchmark's table into docs/performance.md, if that has markers with its name."""

import re
from collections.abc import Iterable, Sequence
from datetime import date
from pathlib import Path
from statistics import median

from rollbench.bench import machine
from rollbench.results.figures import figure

PAGE = Path(__file__).parent.parent / "docs" / "performance.md"


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def show_details(text: str) -> None:
    """Print figures that are too detailed for the manual, which gets a benchmark's summary."""
    print(f"\n{text}\n", flush=True)


def spread(values: Sequence[float]) -> str:
    """Format the median of these values, with their range in brackets."""
    return f"{figure(median(values))} ({figure(min(values))} to {figure(max(values))})"


def ratios(top: Sequence[float], bottom: Sequence[float]) -> list[float]:
    """Divide two lists of rates round by round, since only runs close in time are comparable."""
    return [a / b for a, b in zip(top, bottom, strict=True)]


def against(values: Sequence[float], target: float) -> str:
    return f"{target:g}: {'met' if median(values) >= target else '**missed**'}"


def write(name: str, text: str) -> None:
    here = machine.describe()
    stamp = (
        f"*`{name}`, {date.today()}, {here.usable_cores:g} cores of "
        f"{', '.join([here.cpu, *here.gpus])}.*"
    )
    block = f"<!-- {name} -->\n{text}\n\n{stamp}\n<!-- /{name} -->"
    marked = re.compile(f"<!-- {name} -->.*<!-- /{name} -->", re.DOTALL)
    PAGE.write_text(marked.sub(lambda _: block, PAGE.read_text()))
