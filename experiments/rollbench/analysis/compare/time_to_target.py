"""Compares two points by the training time that they need to reach the target return."""

import math

from rollbench.results.sweep import Point, TimeToTarget


def overlap(sooner: TimeToTarget, later: TimeToTarget) -> bool:
    """Return whether two points' times to the target return overlap across training seeds.

    That is so if some seed of `later` reached the target no later than the slowest seed of
    `sooner`. It is never so if too few seeds of `later` reached the target to give a median time.
    """
    if later.seconds is None:
        return False
    slowest = math.inf if sooner.missed_seeds else max(run.seconds for run in sooner.runs)
    return any(run.reached_target and run.seconds <= slowest for run in later.runs)


def learns_slower(point: Point, other: Point) -> bool:
    """Return whether `point` reaches the target return later than `other`, beyond seed noise."""
    ours, theirs = point.time_to_target, other.time_to_target
    if ours is None or theirs is None or theirs.seconds is None:
        return False
    return (ours.seconds or math.inf) > theirs.seconds and not overlap(theirs, ours)
