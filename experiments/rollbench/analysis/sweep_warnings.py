"""Warns when a sweep's measurement windows were too short to show the env's typical cost.

Each warning says what the reported rates assume in place of the missing measurement.
"""

from rollbench.analysis import leaks
from rollbench.analysis.recommendation import measured
from rollbench.core.metrics.coverage import Coverage
from rollbench.core.metrics.survey import Survey
from rollbench.results.figures import configuration, counted, figure, typed
from rollbench.results.sweep import Point, SweepResult

_REMEDY = "Raise --seconds to measure it."


def warnings(result: SweepResult) -> list[str]:
    """Return a sweep's warnings about leaks, and about env costs that its windows missed."""
    found = leaks.warnings(result)
    points = measured(result.points)
    for name, survey in result.other_surveys.items():
        found += _coverage_warnings([point for point in points if point.variant == name], survey)
    found += _coverage_warnings(
        [p for p in points if p.variant not in result.other_surveys], result.survey
    )
    return list(dict.fromkeys(found))


def _coverage_warnings(points: list[Point], survey: Survey | None) -> list[str]:
    found: list[str] = []
    if survey is None or not points:
        return found
    if corrected := [point for point in points if point.correction]:
        found.append(_correction_warning(corrected, survey))
    if survey.resets is None:
        found += _no_episode_warning(points, survey)
    return found


def _correction_warning(points: list[Point], survey: Survey) -> str:
    """Return the warning for points whose env time was corrected with the survey's figures."""
    cycle = Coverage.of(survey).cycle
    episodes = survey.resets and cycle == survey.resets.mean_gap
    whole = "an episode" if episodes else "the time between the env's pauses"

    def seen(point: Point) -> str:
        steps = point.steps_per_env or 0
        if steps >= cycle:
            return f"{figure(steps)} steps of each env"
        return f"{steps / cycle:.0%} of {whole}"

    each = [
        f"at {configuration(point)} the windows saw {seen(point)}, and the env's time was "
        f"multiplied by {point.correction:.2f}"
        for point in points
    ]
    return (
        "The env's cost varies over more steps than some measurement windows could span. The "
        "steps that they missed are assumed to cost what they did when one env was timed alone: "
        f"{'; '.join(each)}. {_REMEDY}"
    )


def _no_episode_warning(points: list[Point], survey: Survey) -> list[str]:
    if any(point.episodes for point in points):
        return [
            f"No episode ended in the {counted(survey.steps, 'step')} of the initial survey of one "
            "env, so the measurement windows were not sized to whole episodes. They may contain "
            f"too many resets or too few, which skews the cost of resets. {_REMEDY}"
        ]
    return [
        f"No episode ended, even in {counted(survey.steps, 'step')} of one env. The reported rates "
        "assume that later steps cost the same as those, and that resets cost nothing."
    ]


def smaller_sizes(result: SweepResult) -> list[str]:
    """Return a warning if the sweep's --budget made it measure smaller sizes than the usual."""
    if not result.usual_sizes:
        return []
    used = typed({name: result.config[name] for name in result.usual_sizes})
    return [
        f"To fit the --budget, the sweep measured with {used}. The usual sizes have less overhead, "
        "so training may be faster than this. The advice and any plan keep the usual sizes."
    ]
