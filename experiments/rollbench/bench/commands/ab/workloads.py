"""Chooses what `ab` times: the scopes that run the changed code, and the env and batch sizes."""

from collections.abc import Container, Sequence
from dataclasses import replace
from typing import Any

from rollbench.bench.commands.ab.side import StepTiming, Workload
from rollbench.bench.commands.ab.sides import Sides
from rollbench.config.ab_settings import Scope
from rollbench.config.settings import Settings
from rollbench.core.user_code.loading import names_a_file

# If an env step takes at least this many seconds, inference is a small cost even with one env.
_SLOW_STEP = 5e-4
# The budget should be enough for this many updates, for both sides together.
_UPDATES_IN_BUDGET = 60
_LEAST_SIZES = {"batch_size": 16, "minibatch_size": 16, "steps_per_update": 1, "prefill": 64}
_DIVISORS = (32, 16, 8, 4, 2)


def scopes_for(
    changed: Sequence[str],
    settings: Settings,
    env_files: Container[str],
    learner_files: Container[str],
) -> list[Scope]:
    """Return the scopes to measure, in order, given which files changed and what imports them.

    The `env` scope times only the policy and the envs, and `pipeline` times training too. `env`
    comes first, because training time would dilute a change in the cost of acting.
    """
    has_learner_code = settings.network or names_a_file(settings.algo)
    # A file that nothing has loaded yet may be imported during an update.
    if not has_learner_code or all(n in env_files and n not in learner_files for n in changed):
        return ["env"]
    algorithm = settings.algo.rpartition(":")[0].rpartition("/")[2]
    # The wrappers of a registered env are loaded in the same process as the network.
    in_actor = (settings.network or settings.wrapper) and any(
        name in learner_files and name.rpartition("/")[2] != algorithm for name in changed
    )
    acts = in_actor or any(name in env_files for name in changed)
    return ["env", "pipeline"] if acts else ["pipeline"]


def survey(sides: Sides, settings: Settings, config: dict[str, Any]) -> tuple[int, bool]:
    """Return the number of envs for the `env` scope, and whether the env paces itself.

    A slow env runs as a single copy, so that more of its episodes end within the budget.
    """
    (envs,) = config["envs_per_actor"]
    may_choose = (
        config["vectorization"] == "sync" and "envs_per_actor" not in settings.model_fields_set
    )
    idle = sides.open(Workload("env", 1 if may_choose else envs))
    timings: list[StepTiming] = sides.call("time_steps", idle)
    is_slow = min(each.seconds for each in timings) >= _SLOW_STEP
    return 1 if may_choose and is_slow else envs, any(each.paced for each in timings)


def smaller_batches(settings: Settings, given: Container[str]) -> list[dict[str, int]]:
    """Return candidates for scaled-down batch settings, smallest first.

    Settings that the user gave explicitly are never changed.
    """
    if "batch_size" in given:
        return []
    free = {name: least for name, least in _LEAST_SIZES.items() if name not in given}
    return [
        {name: max(least, getattr(settings, name) // divisor) for name, least in free.items()}
        for divisor in _DIVISORS
    ]


def pipeline_workload(
    sides: Sides, envs: int, smaller: Sequence[dict[str, int]], budget: float
) -> Workload:
    """Return the training workload with the largest batches whose updates fit the time budget.

    The budget must hold enough updates to give many pairs. Only the smallest size in `smaller` is
    timed, and the time of the others is assumed to be proportional to their rows.
    """
    whole = Workload("pipeline", envs)
    if not smaller:
        return whole
    sizes = [replace(whole, learning=each) for each in smaller]
    rows = [(each, sides.base.call("rows_per_update", each)) for each in (*sizes, whole)]
    (smallest, least_rows), *larger = [(each, count) for each, count in rows if count]
    sides.open(smallest)
    sides.call("run_until", 0.0)  # The first update includes the pre-fill, and may compile.
    seconds = max(each.seconds for each in sides.call("run_until", 0.0))
    limit = budget / _UPDATES_IN_BUDGET
    fitting = [each for each, count in larger if seconds * count / least_rows <= limit]
    return fitting[-1] if fitting else smallest
