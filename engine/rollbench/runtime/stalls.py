"""Rejects a measurement during which a process was paused, and has it taken again."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from rollbench.core.errors import ProcessDied, RunFailed
from rollbench.core.metrics.ledger import Ledger
from rollbench.core.metrics.measurements import Fault, Repeat, Training
from rollbench.core.process.pulse import NEGLIGIBLE

MOST_TRIES = 6
"""A measurement fails once this many attempts in a row have stalled."""

Outcome = TypeVar("Outcome")


class Stalled(RunFailed):
    """A run finished, but a process was paused during it. Only its `figures`' rates are wrong."""

    def __init__(self, message: str, figures: Repeat | Training | None = None) -> None:
        super().__init__(message)
        self.figures = figures


class RoleLost(ProcessDied):
    """A process that a run cannot do without died or stalled for good."""

    def __init__(self, message: str, faults: Sequence[Fault] = ()) -> None:
        super().__init__(message)
        self.faults = list(faults)  # the actors that the run had lost before this


def refuse_stalls(
    stalls: Mapping[str, float], seconds: float, figures: Repeat | Training | None = None
) -> None:
    """Raise `Stalled` if any process was paused for more than a negligible share of `seconds`.

    `stalls` names every process of the measurement, with the seconds for which it was paused.
    """
    stalled = {role: each for role, each in stalls.items() if each > NEGLIGIBLE * seconds}
    if len(stalled) == len(stalls) > 1:
        raise Stalled(f"every process was paused for {min(stalled.values()):.1f} s", figures)
    if stalled:
        named = (f"{role} stalled for {each:.1f} s" for role, each in stalled.items())
        raise Stalled(", and ".join(named), figures)


def undisturbed(
    attempt: Callable[[], Outcome], restarts: int, redoing: Callable[[RunFailed], None]
) -> Outcome:
    """Repeat `attempt` until it runs without a stall or a lost process, and return its outcome.

    `redoing` is called with the error of each failed attempt. The faults of those attempts, and the
    samples of stalled repeats, are added to the outcome, so that the ledger stays complete.
    """
    faults: list[Fault] = []
    ledger, stalls, deaths = Ledger(), 0, 0
    while True:
        try:
            outcome = attempt()
            break
        except Stalled as error:
            if (stalls := stalls + 1) == MOST_TRIES:
                raise Stalled(f"{stalls} tries each held a stall; in the last, {error}") from None
            if error.figures:
                faults += error.figures.faults
                ledger += error.figures.ledger
            redoing(error)
        except ProcessDied as error:
            if (deaths := deaths + 1) > max(1, restarts):
                raise
            faults += error.faults if isinstance(error, RoleLost) else []
            redoing(error)
    if isinstance(outcome, Repeat):
        return replace(outcome, faults=faults + outcome.faults, ledger=ledger + outcome.ledger)
    if isinstance(outcome, Training):
        return replace(outcome, faults=faults + outcome.faults)
    return outcome
