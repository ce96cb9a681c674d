"""Computes the rate and the call times of a micro-benchmark case from its windows."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from rollbench.analysis.statistics import estimate
from rollbench.bench.micro.work import TimedWork
from rollbench.results.micro import Case, CaseRepeat, Spread
from rollbench.runtime.reference import machine_speed


def add_window(case: Case, window: CaseRepeat, work: TimedWork) -> None:
    """Add a measured window to a case, and recompute the case's statistics."""
    case.repeats.append(window.model_copy(update={"machine_speed": machine_speed()}))
    case.status = "ok"
    case.per_second = estimate([each.per_second for each in case.repeats])
    case.call_seconds = spread(work.durations) if work.durations else None
    case.facts = work.facts.model_copy()
    parts: Counter[str] = Counter()
    for each in case.repeats:
        parts.update(each.parts)
    case.parts = {name: seconds / parts.total() for name, seconds in parts.items() if seconds}


def fail(case: Case, error: str) -> None:
    """Mark a case as failed and clear its statistics. The raw values of its windows are kept."""
    case.status, case.error = "failed", error
    case.per_second, case.call_seconds, case.parts = None, None, {}


def spread(durations: Sequence[float]) -> Spread:
    """Return the mean, the extremes and the percentiles of these call durations."""
    values = np.array(durations)
    least, p10, median, p90, p99, greatest = np.percentile(values, (0, 10, 50, 90, 99, 100))
    return Spread(
        mean=values.mean(), least=least, p10=p10, median=median, p90=p90, p99=p99, greatest=greatest
    )
