"""Whether one point is slower than another to reach the target return."""

import math

from rollbench.results.sweep import Point, TimeToTarget


def overlap(sooner: TimeToTarget, later: TimeToTarget) -> bool:
    """Whether a seed of `later`, which mostly arrived, was as quick as some seed of `sooner`."""
    if later.seconds is None:
        return False
    slowest = math.inf if sooner.missed_seeds else max(run.seconds for run in sooner.runs)
    return any(run.reached_target and run.seconds <= slowest for run in later.runs)


def learns_slower(point: Point, other: Point) -> bool:
    """By more than their seeds differ."""
    ours, theirs = point.time_to_target, other.time_to_target
    if ours is None or theirs is None or theirs.seconds is None:
        return False
    return (ours.seconds or math.inf) > theirs.seconds and not overlap(theirs, ours)
