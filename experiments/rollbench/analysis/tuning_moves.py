"""Lists the setting changes that `tune` should try, given a point's bottleneck.

The changes affect throughput only, and leave the learning problem as it is.
"""

from typing import NamedTuple

from rollbench.analysis.summary import usage_by_role
from rollbench.results.sweep import Point

# An env counts as waiting, as for I/O, if its actor uses the CPU for less than this fraction of its
# working time.
_WAITING_CPU_SHARE = 0.7
# More envs per actor are worth trying if inference and transport take more than this fraction of an
# actor's working time.
_LARGE_OVERHEAD = 0.08


class Move(NamedTuple):
    """A change to one setting, which leads from one candidate configuration to a neighbour."""

    setting: str
    change: float | str  # A factor to multiply the setting by, or its new value.
    same_envs: bool = False  # If True, the total number of envs stays fixed as the actors change.


THREADS, ASYNC = Move("vectorization", "threads"), Move("vectorization", "async")
MANY_MORE_ENVS, MORE_ENVS, FEWER_ENVS = (Move("envs_per_actor", by) for by in (4, 2, 1 / 2))
MORE_ACTORS, FEWER_ACTORS = Move("actors", 2), Move("actors", 1 / 2)
SPLIT, MERGE = Move("actors", 2, same_envs=True), Move("actors", 1 / 2, same_envs=True)
MORE_THREADS, FEWER_THREADS = Move("learner_threads", 2), Move("learner_threads", 1 / 2)
LONGER, SHORTER = Move("rollout_length", 2), Move("rollout_length", 1 / 2)
STEP_READY, CPU = Move("step_ready", 1 / 4), Move("device", "cpu")
ONE_PROCESS, RAY = Move("backend", "serial"), Move("backend", "ray")


def _env_waits(point: Point) -> bool:
    """Return whether a point's env spends much of its step time waiting and not computing."""
    roles = usage_by_role(point.repeats)
    actors, learner = roles["actors"], roles["learner"]
    if actors.cpu:
        return actors.cpu < _WAITING_CPU_SHARE * (actors.busy - actors.starved)
    # The serial backend has one process, and records all of its CPU time under the learner.
    return learner.cpu < _WAITING_CPU_SHARE * (learner.seconds - learner.starved)


def indicated(point: Point, vectorization: str) -> list[Move]:
    """Return the setting changes that address a point's bottleneck, the most promising first."""
    actors = usage_by_role(point.repeats)["actors"]
    at_once = vectorization in ("threads", "async")
    overhead = actors.share("inference", "transport") * actors.seconds
    envs = [MANY_MORE_ENVS, MORE_ENVS] * (at_once or overhead > _LARGE_OVERHEAD * actors.busy)
    match point.bottleneck:
        case "env" if vectorization == "sync" and _env_waits(point):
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
    """Return the setting changes to try after those that address the bottleneck are exhausted.

    They may still help, because the bottleneck verdict names only the largest cost.
    """
    alone = [THREADS, ASYNC] * (vectorization == "sync" and _env_waits(point))
    return [
        *(*alone, MORE_ENVS, MERGE, SPLIT, STEP_READY, FEWER_ENVS, MORE_ACTORS, FEWER_ACTORS),
        *(MORE_THREADS, FEWER_THREADS, CPU, ONE_PROCESS, RAY, LONGER, SHORTER),
    ]
