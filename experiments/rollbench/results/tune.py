"""The contents of the result.json of `tune`."""

from typing import Any, Literal

from pydantic import BaseModel

from rollbench.results.common import Configuration, Estimate
from rollbench.results.sweep import Point, SweepResult

BEST_FILE = "best.yaml"


class Best(Configuration):
    """The candidate that won the search."""

    settings: dict[str, Any]
    """The winning settings, as they are written to best.yaml."""
    samples_per_second: Estimate
    """The winner's samples per second, measured in fresh windows after the search."""


class Gain(BaseModel):
    """How much faster the best candidate is than the default settings."""

    ratio: float
    """The geometric mean of the best candidate's rates divided by that of the defaults."""
    low: float
    """The lower end of the ratio's 95% interval."""
    high: float
    """The upper end of the ratio's 95% interval."""


class TuneResult(SweepResult):
    """The result of `tune`, which searches for the fastest settings.

    It is laid out as a sweep whose `points` are the candidates, in the order in which they were
    first tried. Their `overrides` are the settings that differ from the defaults.
    """

    kind: Literal["tune"] = "tune"  # type: ignore[assignment]
    """Always `tune`."""
    limits: dict[str, Any]
    """The search's own options: its budget in seconds, and its limits on actors and envs."""
    defaults: Configuration
    """The configuration that `train` would use by default, reduced to fit the limits."""
    seconds: float = 0.0
    """The seconds of the budget that have been used."""
    finalists: list[Point] = []
    """The two best candidates, the best on Ray and the defaults, each with only the fresh windows
    measured after the search.
    """
    best: Best | None = None
    """The winning candidate, or null if the search has not chosen one."""
    gain: Gain | None = None
    """The winner's speed relative to the defaults, or null if the defaults won or failed."""

    def finalist(self, like: Configuration | None) -> Point | None:
        """Return the finalist that has the given configuration, or None if there is none."""
        return next((point for point in self.finalists if like and point.key == like.key), None)
