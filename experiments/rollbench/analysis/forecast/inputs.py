"""Selects the measurements that a forecast is based on, from a stored sweep or `tune` result."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from rollbench.analysis.recommendation import by_problem, measured, median, problem, smallest_enough
from rollbench.config.settings import Settings
from rollbench.config.vary import applied
from rollbench.core.errors import BadInput
from rollbench.core.metrics.measurements import Repeat
from rollbench.core.metrics.sizing import Sizing
from rollbench.core.metrics.survey import Link, Queueing, Survey
from rollbench.results import migrations
from rollbench.results.measure import MeasureResult
from rollbench.results.store import Stored
from rollbench.results.sweep import Point, SweepResult
from rollbench.results.tune import TuneResult


class Declined(BadInput):
    """The measurements cannot support a forecast. The message gives the reason."""


@dataclass(frozen=True)
class ForecastInputs:
    """The measured points, job sizes, queueing test and network that a forecast is based on."""

    points: list[Point]  # These differ only in their number of actors, and the fewest come first.
    sizing: Sizing
    queueing: Queueing | None = None
    link: Link | None = None
    # A number of envs that is smaller than the points', and the env's seconds per sample with it.
    fewer_envs: tuple[int, float] | None = None


def swept(result: Stored, purpose: str) -> SweepResult:
    """Return `result` if it is from `sweep` or `tune`, and otherwise raise `BadInput`."""
    if not isinstance(result, SweepResult) or isinstance(result, MeasureResult):
        raise BadInput(
            f"{purpose} needs the result of sweep or tune, but was given that of {result.kind}"
        )
    return result


def forecast_inputs(result: SweepResult) -> ForecastInputs:
    if not result.points:
        raise Declined("the run has no measured points")
    chosen, points = series(result)
    sizing = chosen.sizing or _sizing(result, chosen)
    if sizing.inference == "direct":  # The same settings start a server for any more actors.
        sizing = replace(sizing, inference="central")
    narrower = [
        (point.envs_per_actor, median_of(point, env_seconds))
        for point in measured(result.points)
        if point.variant == chosen.variant and point.envs_per_actor < chosen.envs_per_actor
    ]
    fewer = max(narrower, default=one_env(survey_of(result, chosen), chosen))
    return ForecastInputs(points, sizing, result.queueing, result.link, fewer)


def survey_of(result: SweepResult, point: Point) -> Survey | None:
    return result.other_surveys.get(point.variant, result.survey)


def one_env(survey: Survey | None, point: Point) -> tuple[int, float] | None:
    """Return `ForecastInputs.fewer_envs` from the survey, which stepped one env."""
    if survey is None or point.sizing is None or point.envs_per_actor == 1:
        return None
    return 1, survey.sample_seconds * point.envs_per_actor / point.sizing.columns


def env_seconds(repeat: Repeat) -> float:
    return repeat.actors.working("env_step", "reset")


def median_of(point: Point, figure: Callable[[Repeat], float]) -> float:
    """Return the median of a figure over a point's repeats."""
    return statistics.median(map(figure, point.repeats))


def series(result: SweepResult) -> tuple[Point, list[Point]]:
    """Return the point to forecast from, and all measured points that differ only in actors.

    For a sweep, that point is the recommended one, or the best of the first learning problem if
    there are several. For `tune`, it is the best point that ran on the Ray backend.
    """
    points = result.points
    if isinstance(result, TuneResult):
        points = list({p.key: p for p in measured(points) + measured(result.finalists)}.values())
        fastest = sorted(measured(result.finalists), key=median, reverse=True)
        ranked = [result.finalist(result.best), *fastest, *points]
        on_ray = (p for p in ranked if p and p.sizing and p.sizing.backend == "ray")
        chosen = next((p for p in on_ray if measured([p]) and len(p.repeats) > 1), result.points[0])
    else:
        rated = measured(by_problem(points)[problem(points[0])])
        chosen = smallest_enough(rated) if rated else points[0]
    return chosen, [point for point in measured(points) if point.key[1:] == chosen.key[1:]]


def settings_at(result: SweepResult, point: Point) -> Settings:
    """Return the settings of one point of a sweep, without any reduction for its --budget."""
    changes: dict[str, Any] = point.changes() | result.usual_sizes | {"vary": ()}
    if sizing := point.sizing:
        changes |= {n: getattr(sizing, n) for n in ("learner_threads", "backend", "vectorization")}
        changes["inference"] = "actor" if sizing.inference == "actor" else "central"
        if sizing.inference != "actor":
            changes["inference_threads"] = sizing.inference_threads
    return Settings.parse(applied(result.config, changes))


def _sizing(result: SweepResult, point: Point) -> Sizing:
    """Reconstruct a job's sizes from its settings, for a result that did not store them."""
    settings, threads = settings_at(result, point), result.threads["learner"]
    if (sizing := migrations.sizing_from_settings(point, settings, threads)) is None:
        raise Declined(
            "this result does not record the batch sizes and lag bound of your own algorithm. "
            "Run the sweep again"
        )
    return sizing
