"""Explains a change in throughput by the phases and user functions whose cost changed."""

import math
from collections import defaultdict
from collections.abc import Mapping
from pathlib import PurePath
from statistics import fmean
from typing import Any

from pydantic import BaseModel

from rollbench.analysis.summary import usage_by_role
from rollbench.analysis.trainer_verdicts import outside_share
from rollbench.results.ab import Effort
from rollbench.results.common import RunResult
from rollbench.results.measure import MeasuredPoint
from rollbench.results.micro import Case
from rollbench.results.profile import PROFILED, TRAINING, ProfileResult
from rollbench.results.sweep import Point

CostsByName = Mapping[str, float]  # Seconds per sample, by the name of a phase or function.

_MOST_LISTED = 5
_NEGLIGIBLE = 0.005  # A change below this fraction of the total time per sample is not listed.


class CostChange(BaseModel):
    """The seconds per sample that one phase or function took in BASE and in NEW.

    The value is 0 for a run in which the phase or function does not occur.
    """

    name: str
    base: float
    new: float


def cost_changes(base: CostsByName, new: CostsByName, slower: bool) -> list[CostChange]:
    """Return up to five phases or functions whose time per sample changed, largest change first.

    If the run got `slower`, increases are listed before decreases. Otherwise decreases lead.
    """
    least = _NEGLIGIBLE * max(sum(base.values()), sum(new.values()))
    found = [
        CostChange(name=n, base=base.get(n, 0.0), new=new.get(n, 0.0)) for n in {**base, **new}
    ]
    found = [each for each in found if abs(each.new - each.base) > least]
    found.sort(key=lambda each: ((each.new > each.base) != slower, -abs(each.new - each.base)))
    return found[:_MOST_LISTED]


def phase_costs(result: RunResult, item: Point | Case) -> CostsByName:
    """Return the seconds per sample that a point or case spent in each phase.

    Time spent blocked is left out, because it only reflects the work of another role.
    """
    if isinstance(item, MeasuredPoint) and item.samples_per_second:
        each = fmean(run.threads for run in item.runs) / item.samples_per_second.median
        parts: dict[Any, float] = {**item.time["actors"], "outside the env": outside_share(item)}
        return {_spaced(name): share * each for name, share in parts.items()}
    if isinstance(item, Point):
        return {
            f"{role}: {_spaced(phase)}": usage.working(phase)
            for role, usage in usage_by_role(item.repeats).items()
            for phase in usage.phases
            if phase != "blocked" and usage.samples and usage.busy
        }
    shares = item.parts
    if isinstance(result, ProfileResult) and item.suite == TRAINING:
        shares = {f"{role}: {p}": x for role, own in result.time.items() for p, x in own.items()}
    rate = item.per_second.median if item.per_second else math.inf
    return {_spaced(n): share / rate for n, share in shares.items() if not n.endswith("blocked")}


def effort_phases(effort: Effort) -> CostsByName:
    """Return the seconds per sample that one side of `ab` spent in each phase."""
    return {_spaced(phase): seconds / effort.samples for phase, seconds in effort.phases.items()}


def function_costs(result: RunResult, item: Point | Case) -> CostsByName:
    """Return the seconds per sample in each of the user's functions, if the run was profiled.

    A name has the form "step (env.py)". It omits the line number and the folder, because those can
    differ between two versions of the code.
    """
    costs: dict[str, float] = defaultdict(float)
    if not (isinstance(result, ProfileResult) and isinstance(item, Case)):
        return costs
    rates = {case.suite: case.per_second for case in result.cases if case.name == PROFILED}
    for role in result.roles:
        if (rate := rates.get(item.suite)) and (role.role != "env") == (item.suite == TRAINING):
            for each in filter(lambda function: function.yours, role.functions):
                name = f"{each.name} ({PurePath(each.file).name})"
                costs[name] += each.own_seconds / role.seconds / rate.median
    return costs


def _spaced(phase: str) -> str:
    return phase.replace("_", " ")
