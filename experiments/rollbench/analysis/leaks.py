"""Notices a process whose memory grows from each repeat of a sweep to the next."""

from itertools import pairwise
from statistics import median_low

from rollbench.results.figures import configuration
from rollbench.results.sweep import SweepResult
from rollbench.runtime.roles import ACTORS, ROLES

_LEAST_STEP = 1e6  # bytes
_LEAST_IN_ALL = 50e6
_SERIAL = "process"  # the key of the memory of a serial run, whose roles share one process


def warnings(result: SweepResult) -> list[str]:
    """Warn of each kind of process that seems to leak, naming the point where it grew fastest."""
    found = []
    for role in (*(each.noun for each in ROLES), _SERIAL):
        name = "An actor" if role == ACTORS.noun else f"The {role}"
        leaks = []
        for point in result.points + result.baselines:
            sizes = [each.memory_bytes[role] for each in point.repeats if role in each.memory_bytes]
            if step := _growth(sizes):
                leaks.append((step, max(sizes), configuration(point)))
        if leaks:
            step, peak, where = max(leaks)
            cause = "the env keeps" if role in (ACTORS.noun, _SERIAL) else "something keeps"
            found.append(
                f"{name} grew by {step / 1e6:,.0f} MB from each repeat to the next at {where}, up "
                f"to {peak / 1e6:,.0f} MB. That looks like a leak: {cause} memory after it is "
                "closed, and a long run may use up the machine's."
            )
    return found


def _growth(sizes: list[int]) -> int:
    """Return the median growth in bytes from one repeat to the next, or 0 if it is too small.

    The median ignores a single jump, as in warm-up, and a single drop, as after a restart.
    """
    steps = [after - before for before, after in pairwise(sizes)]
    step = median_low(steps) if len(steps) > 1 else 0
    return step if step >= _LEAST_STEP and step * len(steps) >= _LEAST_IN_ALL else 0
