"""Notices a process whose memory grows from each repeat of a sweep to the next."""

from itertools import pairwise
from statistics import median_low

from rollbench.results.figures import configuration
from rollbench.results.sweep import SweepResult

_LEAST_STEP = 1e6  # bytes
_LEAST_IN_ALL = 50e6
_PROCESSES = {
    "actor": "An actor",
    "process": "The process",
    "learner": "The learner",
    "replay": "The replay",
}


def warnings(result: SweepResult) -> list[str]:
    """One for each kind of process, at the point where it grew fastest."""
    found = []
    for role, name in _PROCESSES.items():
        leaks = []
        for point in result.points + result.baselines:
            sizes = [each.memory_bytes[role] for each in point.repeats if role in each.memory_bytes]
            if step := _growth(sizes):
                leaks.append((step, max(sizes), configuration(point)))
        if leaks:
            step, peak, where = max(leaks)
            cause = "the env keeps" if role in ("actor", "process") else "something keeps"
            found.append(
                f"{name} grew by {step / 1e6:,.0f} MB from each repeat to the next at {where}, up "
                f"to {peak / 1e6:,.0f} MB. That looks like a leak: {cause} memory after it is "
                "closed, and a long run may use up the machine's."
            )
    return found


def _growth(sizes: list[int]) -> int:
    """The usual step, if it adds up. One jump is warm-up, and one drop a new process."""
    steps = [after - before for before, after in pairwise(sizes)]
    step = median_low(steps) if len(steps) > 1 else 0
    return step if step >= _LEAST_STEP and step * len(steps) >= _LEAST_IN_ALL else 0
