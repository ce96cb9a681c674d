"""Saves a role's merged profile: as .pstats for viewers, and as text with callers and callees."""

import io
import pstats
import re
from pathlib import Path

from rollbench.report.text import printable_lines
from rollbench.results import store

_FUNCTIONS_PER_LIST = 60


def save(role: str, parts: list[Path], your_files: set[str], out: Path) -> list[str]:
    """Merge a role's profiles, write ROLE.pstats and ROLE.txt, and return those file names."""
    text = io.StringIO()
    stats = pstats.Stats(*map(str, parts), stream=text)
    # pstats would otherwise print the names of the temporary files above each list.
    stats.files = []  # type: ignore[attr-defined]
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
        show(_FUNCTIONS_PER_LIST)
    stats.dump_stats(out / f"{role}.pstats")
    store.write_text(out / f"{role}.txt", printable_lines(text.getvalue()) + "\n")
    return [f"{role}.pstats", f"{role}.txt"]
