"""Says what a sweep's windows did not see of the env, and what its figures assume instead."""

from rollbench.analysis import leaks
from rollbench.analysis.recommendation import measured
from rollbench.core.metrics.coverage import Coverage
from rollbench.core.metrics.survey import Survey
from rollbench.results.figures import configuration, counted, figure
from rollbench.results.sweep import Point, SweepResult

_REMEDY = "A larger --seconds would measure it."


def warnings(result: SweepResult) -> list[str]:
    found = leaks.warnings(result)
    points = measured(result.points)
    for name, survey in result.other_surveys.items():
        found += _missed([point for point in points if point.variant == name], survey)
    found += _missed([p for p in points if p.variant not in result.other_surveys], result.survey)
    return list(dict.fromkeys(found))


def _missed(points: list[Point], survey: Survey | None) -> list[str]:
    found: list[str] = []
    if survey is None or not points:
        return found
    if corrected := [point for point in points if point.correction]:
        found.append(_corrected(corrected, survey))
    if survey.resets is None:
        found += _no_episode(points, survey)
    return found


def _corrected(points: list[Point], survey: Survey) -> str:
    cycle = Coverage.of(survey).cycle
    episodes = survey.resets and cycle == survey.resets.mean_gap
    whole = "an episode" if episodes else "the time between the env's pauses"

    def seen(point: Point) -> str:
        steps = point.steps_per_env or 0
        if steps >= cycle:
            return f"{figure(steps)} steps of each env"
        return f"{steps / cycle:.0%} of {whole}"

    each = [
        f"at {configuration(point)} they saw {seen(point)}, and the env's time was "
        f"multiplied by {point.correction:.2f}"
        for point in points
    ]
    return (
        "The env's cost varies over more steps than some windows could span. What they missed is "
        f"assumed to cost what it did in one env alone: {'; '.join(each)}. {_REMEDY}"
    )


def _no_episode(points: list[Point], survey: Survey) -> list[str]:
    if any(point.episodes for point in points):
        return [
            f"No episode ended in the survey's {counted(survey.steps, 'step')}, so windows were "
            f"not fitted to whole episodes, and may hold too many resets or too few. {_REMEDY}"
        ]
    return [
        f"No episode ended, even in {counted(survey.steps, 'step')} of one env. The figures "
        "assume that later steps cost the same as those, and that resets cost nothing."
    ]
