"""Lists the setting changes that `tune` should try, given a point's bottleneck.

The changes affect throughput only, and leave the learning problem as it is.
"""

from typing import NamedTuple

from rollbench.analysis.advice.remedies import WORTH_TRYING, Predictor
from rollbench.analysis.forecast.forecasting import measured_hardware
from rollbench.analysis.forecast.inputs import ForecastInputs, one_env
from rollbench.analysis.summary import usage_by_role
from rollbench.config.inference import ROUND_TRIP_SECONDS
from rollbench.core.metrics.survey import Survey
from rollbench.results.sweep import Point
from rollbench.runtime.roles import shards_would_help

# An env counts as waiting, as for I/O, if its actor uses the CPU for less than this fraction of its
# working time.
_WAITING_CPU_SHARE = 0.7
# More envs per actor are worth trying if inference and transport take more than this fraction of an
# actor's working time.
_LARGE_OVERHEAD = 0.08
# Central inference is worth trying if an actor's own network takes at least these many seconds for
# a call and for a row. Below either, handing the rows over costs about as much as it could save.
_COSTLY_CALL, _COSTLY_ROW = 4 * ROUND_TRIP_SECONDS, 2e-6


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
MORE_SHARDS, FEWER_SHARDS = Move("replay_shards", 2), Move("replay_shards", 1 / 2)
CENTRAL, IN_ACTORS = Move("inference", "central"), Move("inference", "actor")


def _env_waits(point: Point) -> bool:
    """Return whether a point's env spends much of its step time waiting and not computing."""
    roles = usage_by_role(point.repeats)
    actors, learner = roles["actors"], roles["learner"]
    if actors.cpu:
        served = actors.phases.get("inference", 0.0) if "inference" in roles else 0.0
        return actors.cpu < _WAITING_CPU_SHARE * (actors.busy - actors.known_starved - served)
    # The serial backend has one process, and records all of its CPU time under the learner.
    return learner.cpu < _WAITING_CPU_SHARE * (learner.seconds - learner.known_starved)


def _to_central(point: Point) -> list[Move]:
    """Return the move to central inference, if the actors run a costly network themselves."""
    if point.sizing is None or point.sizing.inference != "actor":
        return []
    actors = usage_by_role(point.repeats)["actors"]
    row = actors.working("inference")
    is_costly = row >= _COSTLY_ROW and row * point.sizing.columns >= _COSTLY_CALL
    matters = actors.share("inference") * actors.seconds > _LARGE_OVERHEAD * actors.busy
    return [CENTRAL] * (is_costly and matters)


def predicted(point: Point, survey: Survey | None, step_ready: float) -> list[Move]:
    """Return the setting changes that the forecast's model expects to pay, the best first.

    The list is empty for one process and for a server, which one point says too little about.
    """
    if not point.sizing or (point.sizing.backend, point.sizing.inference) != ("ray", "actor"):
        return []
    inputs = ForecastInputs([point], point.sizing, fewer_envs=one_env(survey, point))
    predictor = Predictor(inputs, point, measured_hardware(point, None), survey)
    return [
        Move(each.setting, each.new if isinstance(each.new, str) else each.new / each.old)
        for each in predictor.remedies(step_ready)
        if each.gain >= WORTH_TRYING
    ]


def indicated(point: Point, vectorization: str) -> list[Move]:
    """Return the setting changes that address a point's bottleneck, the most promising first."""
    actors = usage_by_role(point.repeats)["actors"]
    at_once = vectorization in ("threads", "async")
    overhead = actors.share("inference", "transport") * actors.seconds
    envs = [MANY_MORE_ENVS, MORE_ENVS] * (at_once or overhead > _LARGE_OVERHEAD * actors.busy)
    match point.bottleneck:
        case "env" if vectorization == "sync" and _env_waits(point):
            return [THREADS, ASYNC, MORE_ACTORS]
        case "env":
            return [*envs, MORE_ACTORS, SPLIT]
        case "inference":
            # A server on CPUs may have fewer cores than the actors would have between them.
            is_served = point.sizing is not None and point.sizing.inference == "central"
            back = [IN_ACTORS] * (is_served and point.gpu_utilization is None)
            return [*_to_central(point), *envs, *back, MORE_ACTORS, SPLIT]
        case "vectorization":
            return [Move("vectorization", "sync")] * (vectorization == "threads")
        case "straggler":
            return [STEP_READY, *envs, MORE_ACTORS]
        case "transport":
            return [*envs, LONGER, MERGE]
        case "replay" | "shards":
            holder = usage_by_role(point.repeats)[point.bottleneck]
            return [*[MORE_SHARDS] * shards_would_help(holder), *envs, LONGER, MERGE]
        case "learner":
            return [MORE_THREADS, MERGE, ONE_PROCESS]
        case "policy_lag":
            return [SHORTER, FEWER_ENVS]
        case "cpu":
            ready = [STEP_READY] * bool(point.copies and point.copies.straggling > 0.2)
            # An actor's threads take the GIL in turn, so fewer actors rarely help them.
            wiring = [LONGER, SPLIT] if vectorization == "threads" else [MERGE]
            return [*ready, *_to_central(point), *envs, *wiring, FEWER_THREADS, ONE_PROCESS]
    return []


def others(point: Point, vectorization: str) -> list[Move]:
    """Return the setting changes to try after those that address the bottleneck are exhausted.

    They may still help, because the bottleneck verdict names only the largest cost.
    """
    alone = [THREADS, ASYNC] * (vectorization == "sync" and _env_waits(point))
    return [
        *alone,
        *_to_central(point),
        *(MORE_ENVS, MERGE, SPLIT, STEP_READY, FEWER_ENVS, MORE_ACTORS, FEWER_ACTORS),
        *(MORE_THREADS, FEWER_THREADS, IN_ACTORS, CPU, ONE_PROCESS, RAY, LONGER, SHORTER),
        FEWER_SHARDS,
    ]
