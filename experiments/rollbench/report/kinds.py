"""The view of each kind of result."""

from typing import Any

from rollbench.report import (
    ab_view,
    measure_view,
    micro_view,
    profile_view,
    sweep_view,
    training_view,
    tune_view,
)
from rollbench.report.view import View

VIEWS: dict[str, View[Any]] = {
    "sweep": sweep_view.VIEW,
    "train": training_view.VIEW,
    "micro": micro_view.VIEW,
    "profile": profile_view.VIEW,
    "tune": tune_view.VIEW,
    "measure": measure_view.VIEW,
    "ab": ab_view.VIEW,
}
