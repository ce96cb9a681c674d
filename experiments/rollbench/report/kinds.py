"""The registry of views. To report a new kind of result, write its view and add it to `VIEWS`."""

from typing import Any, NoReturn

from rollbench.analysis.compare.comparison import Comparison
from rollbench.analysis.compare.history import History
from rollbench.core.errors import BadInput
from rollbench.report.view import View
from rollbench.report.views import (
    ab,
    check,
    comparison,
    history,
    measure,
    micro,
    plan,
    profile,
    sweep,
    training,
    tune,
)
from rollbench.results.ab import AbResult
from rollbench.results.checkup import Checkup
from rollbench.results.measure import MeasureResult
from rollbench.results.micro import MicroResult
from rollbench.results.plan import Plan
from rollbench.results.profile import ProfileResult
from rollbench.results.sweep import SweepResult
from rollbench.results.training import TrainResult
from rollbench.results.tune import TuneResult

VIEWS: dict[type, View[Any]] = {
    SweepResult: sweep.VIEW,
    TrainResult: training.VIEW,
    MicroResult: micro.VIEW,
    ProfileResult: profile.VIEW,
    TuneResult: tune.VIEW,
    MeasureResult: measure.VIEW,
    AbResult: ab.VIEW,
    Comparison: comparison.VIEW,
    Plan: plan.VIEW,
    Checkup: check.VIEW,
    History: history.VIEW,
}


def view_of(subject: object) -> View[Any]:
    if type(subject) not in VIEWS:
        raise BadInput(f"cannot render a {type(subject).__name__}: pass a rollbench result")
    return VIEWS[type(subject)]


def refuse_format(subject: object, format: str) -> NoReturn:
    """Raise `BadInput` to say that this kind of result has no such format, and which it has."""
    view = view_of(subject)
    others = [name for name in ("html", "csv", "markdown", "answer") if getattr(view, name)]
    raise BadInput(
        f"a {type(subject).__name__} cannot be rendered as {format!r}: "
        f"try {' or '.join(map(repr, ['table', *others]))}"
    )
