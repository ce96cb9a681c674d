"""The changes that a point's verdict calls for, among those that leave learning alone."""

from typing import NamedTuple

from rollbench.analysis.summary import usage_by_role
from rollbench.results.sweep import Point

_WAITING = 0.7  # an actor that computes for less of its working time has an env that waits
_WORTH_SHARING = 0.08  # of an actor's work, spent outside the env


class Move(NamedTuple):
    setting: str
    change: float | str  # a factor, or the new value
    same_envs: bool = False  # whether the envs are shared out again among the new actors


THREADS, ASYNC = Move("vectorization", "threads"), Move("vectorization", "async")
MANY_MORE_ENVS, MORE_ENVS, FEWER_ENVS = (Move("envs_per_actor", by) for by in (4, 2, 1 / 2))
MORE_ACTORS, FEWER_ACTORS = Move("actors", 2), Move("actors", 1 / 2)
SPLIT, MERGE = Move("actors", 2, same_envs=True), Move("actors", 1 / 2, same_envs=True)
MORE_THREADS, FEWER_THREADS = Move("learner_threads", 2), Move("learner_threads", 1 / 2)
LONGER, SHORTER = Move("rollout_length", 2), Move("rollout_length", 1 / 2)
STEP_READY, CPU = Move("step_ready", 1 / 4), Move("device", "cpu")
ONE_PROCESS, RAY = Move("backend", "serial"), Move("backend", "ray")


def waits(point: Point) -> bool:
    roles = usage_by_role(point.repeats)
    actors, learner = roles["actors"], roles["learner"]
    if actors.cpu:
        return actors.cpu < _WAITING * (actors.busy - actors.starved)
    # One process counts all its CPU time under the learner.
    return learner.cpu < _WAITING * (learner.seconds - learner.starved)


def indicated(point: Point, vectorization: str) -> list[Move]:
    """The most promising first."""
    actors = usage_by_role(point.repeats)["actors"]
    at_once = vectorization in ("threads", "async")
    overhead = actors.share("inference", "transport") * actors.seconds
    envs = [MANY_MORE_ENVS, MORE_ENVS] * (at_once or overhead > _WORTH_SHARING * actors.busy)
    match point.bottleneck:
        case "env" if vectorization == "sync" and waits(point):
            return [THREADS, ASYNC, MORE_ACTORS]
        case "env" | "inference":
            return [*envs, MORE_ACTORS, SPLIT]
        case "straggler":
            return [STEP_READY, *envs, MORE_ACTORS]
        case "transport" | "replay":
            return [*envs, LONGER, MERGE]
        case "learner":
            return [MORE_THREADS, MERGE, ONE_PROCESS]
        case "policy_lag":
            return [SHORTER, FEWER_ENVS]
        case "cpu":
            ready = [STEP_READY] * bool(point.copies and point.copies.straggling > 0.2)
            # An actor's threads take the GIL in turn, so fewer actors rarely help them.
            wiring = [LONGER, SPLIT] if vectorization == "threads" else [MERGE]
            return [*ready, *envs, *wiring, FEWER_THREADS, ONE_PROCESS]
    return []


def others(point: Point, vectorization: str) -> list[Move]:
    """Worth a try when those are used up, since the verdict sees only the largest cost."""
    alone = [THREADS, ASYNC] * (vectorization == "sync" and waits(point))
    return [
        *(*alone, MORE_ENVS, MERGE, SPLIT, STEP_READY, FEWER_ENVS, MORE_ACTORS, FEWER_ACTORS),
        *(MORE_THREADS, FEWER_THREADS, CPU, ONE_PROCESS, RAY, LONGER, SHORTER),
    ]
