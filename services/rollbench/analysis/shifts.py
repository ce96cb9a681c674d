"""What slowed down: the phases and the user's functions whose time per sample changed."""

from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import PurePath

from pydantic import BaseModel

from rollbench.analysis.summary import usage_by_role
from rollbench.results.ab import Effort
from rollbench.results.profile import Function
from rollbench.results.sweep import Point

Costs = Mapping[str, float]  # seconds per sample, by name

_MOST = 5
_SLIGHT = 0.005  # of the time that is being divided up


class Shift(BaseModel):
    """Seconds per sample. A side that does not have it has 0."""

    name: str
    base: float
    new: float


def shifts(base: Costs, new: Costs, slower: bool) -> list[Shift]:
    """Largest first. Those in the direction of the whole change come before the others."""
    least = _SLIGHT * max(sum(base.values()), sum(new.values()))
    found = [Shift(name=n, base=base.get(n, 0.0), new=new.get(n, 0.0)) for n in {**base, **new}]
    found = [each for each in found if abs(each.new - each.base) > least]
    found.sort(key=lambda each: ((each.new > each.base) != slower, -abs(each.new - each.base)))
    return found[:_MOST]


def point_phases(point: Point) -> Costs:
    """Time spent blocked is left out, since it only mirrors another role's."""
    return {
        f"{role}: {phase.replace('_', ' ')}": usage.working(phase)
        for role, usage in usage_by_role(point.repeats).items()
        for phase in usage.phases
        if phase != "blocked" and usage.samples and usage.busy
    }


def effort_phases(effort: Effort) -> Costs:
    phases = effort.phases.items()
    return {phase.replace("_", " "): seconds / effort.samples for phase, seconds in phases}


def function_costs(functions: Iterable[Function], samples: float) -> Costs:
    """Named without line or folder, which differ between two versions of the same function."""
    costs: dict[str, float] = Counter()
    for function in functions:
        if function.yours:
            costs[f"{function.name} ({PurePath(function.file).name})"] += (
                function.own_seconds / samples
            )
    return costs
