"""Saves a role's merged profile: as .pstats for viewers, and as text with callers and callees."""

import io
import pstats
import re
from pathlib import Path

from rollbench.report.text import printable_lines
from rollbench.results import store

_LISTED = 60


def save(role: str, parts: list[Path], your_files: set[str], out: Path) -> list[str]:
    """Returns the names of the files written."""
    text = io.StringIO()
    stats = pstats.Stats(*map(str, parts), stream=text)
    stats.files = []  # type: ignore[attr-defined]  # or the temporary parts would head each list
    if your_files:
        text.write("## Your code\n\n")
        stats.sort_stats("cumulative").print_stats("|".join(map(re.escape, sorted(your_files))))
    for title, order, show in (
        ("By own time", "tottime", stats.print_stats),
        ("By total time", "cumulative", stats.print_stats),
        ("Callers", "tottime", stats.print_callers),
        ("Callees", "cumulative", stats.print_callees),
    ):
        text.write(f"## {title}\n\n")
        stats.sort_stats(order)
        show(_LISTED)
    stats.dump_stats(out / f"{role}.pstats")
    store.write_text(out / f"{role}.txt", printable_lines(text.getvalue()) + "\n")
    return [f"{role}.pstats", f"{role}.txt"]
