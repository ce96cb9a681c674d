"""The part of a stored sweep or search that a forecast rests on."""

from dataclasses import dataclass
from typing import Any

from rollbench.analysis.recommendation import by_problem, measured, median, problem, smallest_enough
from rollbench.config.settings import Settings
from rollbench.config.vary import applied
from rollbench.core.errors import BadInput
from rollbench.core.metrics.sizing import Sizing
from rollbench.core.metrics.survey import Link, Queueing
from rollbench.results import migrations
from rollbench.results.measure import MeasureResult
from rollbench.results.store import Stored
from rollbench.results.sweep import Point, SweepResult
from rollbench.results.tune import TuneResult


class Declined(BadInput):
    """The data cannot support a forecast, for the reason in the message."""


@dataclass(frozen=True)
class Findings:
    points: list[Point]  # that differ in their actors alone, fewest first
    sizing: Sizing
    queueing: Queueing | None = None
    link: Link | None = None


def swept(result: Stored, purpose: str) -> SweepResult:
    if not isinstance(result, SweepResult) or isinstance(result, MeasureResult):
        raise BadInput(f"{purpose} needs the result of sweep or tune, and this is of {result.kind}")
    return result


def findings(result: SweepResult) -> Findings:
    if not result.points:
        raise Declined("nothing was measured")
    chosen, points = series(result)
    return Findings(points, chosen.sizing or _sizing(result, chosen), result.queueing, result.link)


def series(result: SweepResult) -> tuple[Point, list[Point]]:
    """The point to go on from, and the measured ones with its envs and variant.

    That is the recommended one, or else the first problem's best. A search's is its best on Ray.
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
    """Those that the point was measured with."""
    changes: dict[str, Any] = point.changes() | {"vary": ()}
    if sizing := point.sizing:
        changes |= {n: getattr(sizing, n) for n in ("learner_threads", "backend", "vectorization")}
    return Settings.parse(applied(result.config, changes))


def _sizing(result: SweepResult, point: Point) -> Sizing:
    """Of an older result, which does not tell the sizes of its messages."""
    settings, threads = settings_at(result, point), result.threads["learner"]
    if (sizing := migrations.sizing_from_settings(point, settings, threads)) is None:
        raise Declined("this result does not tell what your algorithm asks of the replay")
    return sizing
