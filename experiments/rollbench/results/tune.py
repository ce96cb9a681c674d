"""The contents of a search's result.json."""

from typing import Any, Literal

from pydantic import BaseModel

from rollbench.results.common import Configuration, Estimate
from rollbench.results.sweep import Point, SweepResult

BEST_FILE = "best.yaml"


class Best(Configuration):
    settings: dict[str, Any]  # as in best.yaml
    samples_per_second: Estimate  # measured afresh, once the search had ended


class Gain(BaseModel):
    """A ratio of geometric means, with its 95% interval."""

    ratio: float
    low: float
    high: float


class TuneResult(SweepResult):
    """Its points are the candidates, in the order in which they were first tried."""

    kind: Literal["tune"] = "tune"  # type: ignore[assignment]
    limits: dict[str, Any]  # the budget among them
    defaults: Configuration  # what `train` would run, within the limits
    seconds: float = 0.0  # of the budget, spent so far
    # The best two, the best on Ray and the defaults; fresh repeats only.
    finalists: list[Point] = []
    best: Best | None = None
    gain: Gain | None = None  # over the defaults; None if they won, or failed

    def finalist(self, like: Configuration | None) -> Point | None:
        return next((point for point in self.finalists if like and point.key == like.key), None)
