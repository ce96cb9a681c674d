"""Compares fleets of rentable machines by the time and cost that they need to reach a goal."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from itertools import pairwise, product
from typing import Any

from rollbench.analysis.forecast.ceilings import bytes_per_sample
from rollbench.analysis.forecast.fleets import SAME, ActorChooser, Fleet, FleetForecast
from rollbench.analysis.forecast.forecasting import ForecastModel
from rollbench.analysis.forecast.inputs import Declined
from rollbench.config.machines import MachineKind, Machines
from rollbench.config.plan_settings import PlanGoal
from rollbench.core.errors import BadInput
from rollbench.results.common import Estimate
from rollbench.results.figures import size
from rollbench.results.plan import PlanOption

_MOST_COUNT = 10**5  # The most worker machines, or cores, that are tried.
_GROWTH = 1.3  # The factor between consecutive counts in the coarse search.
_SHOWN = 10


def hours_and_costs(samples: int, rate: Estimate, price_per_hour: float | None) -> dict[str, Any]:
    """Return the hours and the cost of training at a rate, as the fields of a `PlanOption`."""
    assert rate.low and rate.high
    fields: dict[str, Any] = {}
    for ending, each in {"": rate.median, "_low": rate.high, "_high": rate.low}.items():
        fields[f"hours{ending}"] = hours = samples / each / 3600
        fields[f"cost{ending}"] = None if price_per_hour is None else price_per_hour * hours
    return fields


class Planner:
    """Forecasts the time and cost of a training goal on many fleets, and ranks the fleets.

    If `machines` is None, each fleet is one machine with some number of cores like those measured.
    """

    def __init__(self, model: ForecastModel, machines: Machines | None, goal: PlanGoal) -> None:
        self.model, self.machines, self.goal = model, machines, goal
        self.chooser = ActorChooser(model)
        self.declined: Declined | None = None  # the reason for which any fleets were left out
        self.weighed = list(filter(self._is_supported, self._forecast_fleets()))
        if self.declined and not self.weighed:
            raise self.declined
        if not self.weighed:
            needed = self.chooser.memory(Fleet(self._machine_with(1)), model.inputs.sizing.at(1))
            raise BadInput(
                f"no machine has enough memory for the run, which needs at least {size(needed)}"
            )

    def hours(self, each: FleetForecast) -> float:
        return self.goal.samples / each.rate / 3600

    def cost(self, each: FleetForecast) -> float:
        return each.fleet.price * self.hours(each)

    def in_time(self, each: FleetForecast) -> bool:
        return self.hours(each) <= (self.goal.deadline or math.inf)

    def affordable(self, each: FleetForecast) -> bool:
        return self.goal.max_cost is None or self.cost(each) <= self.goal.max_cost

    def meets_goal(self, each: FleetForecast) -> bool:
        return self.in_time(each) and self.affordable(each)

    def frontier(self, among: Iterable[FleetForecast]) -> list[FleetForecast]:
        """Return the Pareto frontier of cost and speed, from the cheapest fleet to the fastest."""
        found: list[FleetForecast] = []
        for each in sorted(among, key=lambda each: (self._expense(each), each.fleet.cores)):
            last = found[-1] if found else None
            if not last or each.rate > SAME * last.rate or self.in_time(each) > self.in_time(last):
                found.append(each)
        return found

    def ranked(self, among: Iterable[FleetForecast]) -> list[FleetForecast]:
        """Return the fleets on the Pareto frontier of cost and speed, best for the goal first."""
        goal = self.goal
        wants_speed = goal.deadline is None and (goal.max_cost is not None or not self.machines)

        def rank(each: FleetForecast) -> tuple[int, float]:
            if self.meets_goal(each):
                return 0, self.hours(each) if wants_speed else self._expense(each)
            return (1, self.hours(each)) if self.affordable(each) else (2, self.cost(each))

        return sorted(self.frontier(among), key=rank)

    def shown(self) -> list[FleetForecast]:
        """Choose about ten fleets to show, best first.

        They include the best two, the cheapest, the fastest affordable one and the fastest of all.
        The others are evenly spaced along the Pareto frontier.
        """
        frontier, ranked = self.frontier(self.weighed), self.ranked(self.weighed)
        within = [each for each in frontier if self.affordable(each)][-1:]
        spaced = frontier[:: math.ceil(len(frontier) / (_SHOWN - 4))]
        kept = [*ranked[:2], *within, *spaced, frontier[-1]]
        return [each for each in ranked if len(ranked) <= _SHOWN or each in kept]

    def option(self, each: FleetForecast) -> PlanOption:
        fleet, rate = each.fleet, self.model.rate(each.actors, each.hardware)
        job, envs = each.job, self.model.largest.envs_per_actor
        return PlanOption(
            machines=fleet.machines if self.machines else {},
            learner=fleet.learner.name if self.machines else None,
            worker=fleet.worker.name if fleet.worker else None,
            workers=fleet.workers,
            cores=fleet.cores,
            actors=each.actors,
            envs_per_actor=job.columns * envs // self.model.inputs.sizing.columns,
            replay_shards=job.shards,
            learner_threads=fleet.learner.learner_threads or job.learner_threads,
            inference="actor" if job.inference == "actor" else "central",
            inference_threads=job.inference_threads,
            samples_per_second=rate,
            **hours_and_costs(self.goal.samples, rate, fleet.price if self.machines else None),
            limit=each.limit,
            ceilings=each.projection.ceilings,
            memory_bytes=self.chooser.memory(fleet, job),
            bytes_per_second=job.bytes
            and each.rate * bytes_per_sample(job, job.bytes, each.hardware),
            meets_goal=self.meets_goal(each),
        )

    def _is_supported(self, each: FleetForecast) -> bool:
        """Return whether the measurements are enough to give a fleet's rate an interval."""
        try:
            self.model.rate(each.actors, each.hardware)
        except Declined as reason:
            self.declined = reason
            return False
        return True

    def _expense(self, each: FleetForecast) -> float:
        """Return a fleet's cost for the goal, or its number of cores if there are no prices."""
        return self.cost(each) if self.machines else each.fleet.cores

    def _forecast_fleets(self) -> Iterator[FleetForecast]:
        if self.machines is None:
            yield from self._search_sizes(
                lambda cores: Fleet(self._machine_with(cores)), _MOST_COUNT
            )
            return
        yield from filter(None, (self.chooser.best(Fleet(k)) for k in self.machines.learner))
        for learner, worker in product(self.machines.learner, self.machines.workers):
            most = (worker.max_count or _MOST_COUNT) - (worker.name == learner.name)
            yield from self._search_sizes(partial(Fleet, learner, worker), most)

    def _machine_with(self, count: int) -> MachineKind:
        threads = min(count, self.model.measured_on.cores.threads_per_core)
        return MachineKind(name="cores", cores=count, price_per_hour=0, threads_per_core=threads)

    def _search_sizes(self, fleet: Callable[[int], Fleet], most: int) -> Iterator[FleetForecast]:
        """Yield forecasts for fleets of growing size, until more workers or cores stop helping.

        The size grows geometrically. Bisection then finds the exact sizes at which the deadline is
        met, the cost limit is passed, and the rate levels off.
        """
        best = cache(lambda count: self.chooser.best(fleet(count)))
        found: dict[int, FleetForecast] = {}
        count, rates = 1, [0.0, 0.0]
        while count <= most and (each := best(count)):
            found[count] = each
            if count == most or each.rate < SAME * rates[-2]:
                break
            rates.append(each.rate)
            count = min(most, max(count + 1, int(count * _GROWTH)))
        top = max((each.rate for each in found.values()), default=0.0)
        tests = self.in_time, self.affordable, lambda each: each.rate * SAME >= top
        for test, (low, high) in product(tests, list(pairwise(found))):
            while high - low > 1 and test(found[low]) != test(found[high]):
                if (each := best(middle := (low + high) // 2)) is None:
                    break
                found[middle] = each
                low, high = (middle, high) if test(each) == test(found[low]) else (low, middle)
        yield from found.values()
