"""Plans for a user's own trainer, from the curve and the CPU use that `measure` found.

Nothing is known of the trainer's stages, so a plan keeps to one machine at a time, gives a GPU no
speed-up, and goes only a little beyond the workers that were measured.
"""

import math
from statistics import median

from rollbench.analysis import recommendation
from rollbench.analysis.forecast.ceilings import Cores
from rollbench.analysis.forecast.curves import Curve
from rollbench.analysis.forecast.fleets import SAME, SYSTEM_BYTES
from rollbench.analysis.forecast.forecasting import check_repeats, check_spread
from rollbench.analysis.forecast.inputs import Declined
from rollbench.analysis.forecast.planning import hours_and_costs
from rollbench.config.machines import MachineKind, Machines
from rollbench.config.plan_settings import PlanGoal
from rollbench.results.common import Estimate
from rollbench.results.measure import MeasuredPoint, MeasureResult
from rollbench.results.plan import Limit, PlanOption

FARTHEST = 4
"""A trainer's plan goes no further than this multiple of the most workers measured."""


class TrainerPlanner:
    """Ranks machines for a trainer. The constructor raises `Declined` if the evidence is thin."""

    def __init__(self, result: MeasureResult, machines: Machines | None, goal: PlanGoal) -> None:
        self._machines, self._goal, self._cores = machines, goal, result.machine.usable_cores
        rated = recommendation.measured(result.points)
        if not rated:
            raise Declined("the run has no measured points")
        variant = recommendation.smallest_enough(rated).variant
        points = [point for point in result.points if point in rated and point.variant == variant]
        check_repeats(min(len(point.runs) for point in points))
        for point in points:
            rate = recommendation.rate(point)
            check_spread(math.log((rate.high or 1) / (rate.low or 1)) / 2)
        self.points = sorted(points, key=lambda point: point.actors)
        # A point that was out of cores shows the machine's limit, and not the trainer's.
        free = [point for point in self.points if not point.oversubscribed]
        self.curve = None
        if len(free) > 1:
            self.curve = Curve.fit([p.actors for p in free], list(map(recommendation.median, free)))

    def options(self) -> list[PlanOption]:
        """Return the options that no cheaper one matches in speed, the best for the goal first."""
        goal, found = self._goal, filter(None, map(self._option, self._kinds()))
        frontier: list[PlanOption] = []
        for each in sorted(found, key=lambda each: (each.cost or 0, each.cores)):
            if not frontier or each.hours * SAME < frontier[-1].hours:
                frontier.append(each)
        if not frontier:
            raise Declined("no machine has the memory or the GPU that the trainer used")
        wants_speed = goal.deadline is None and (goal.max_cost is not None or not self._machines)
        meeting = [each for each in frontier if each.meets_goal][:: -1 if wants_speed else 1]
        others = [each for each in frontier if not each.meets_goal][:: -1 if goal.deadline else 1]
        return meeting + others

    def _kinds(self) -> list[MachineKind]:
        if self._machines:
            return list(
                {k.name: k for k in self._machines.learner + self._machines.workers}.values()
            )
        counts = sorted({math.ceil(self._cores * factor) for factor in (0.5, 1, 2, 4, 8)})
        return [MachineKind(name="cores", cores=count, price_per_hour=0) for count in counts]

    def _option(self, kind: MachineKind) -> PlanOption | None:
        if self._machines and not kind.has_gpu and self.points[-1].gpu_utilization:
            return None
        most = self.points[-1].actors
        counts = [point.actors for point in self.points]
        counts += [most * factor for factor in (2, FARTHEST) if self.curve]
        room = kind.memory_gib * 2**30 if kind.memory_gib else math.inf
        rates = {n: self._rate(n, kind) for n in counts if self._memory(n) <= room}
        if not rates:
            return None
        fastest = max(rate.median for rate, _ in rates.values())
        workers = min(n for n, (rate, _) in rates.items() if rate.median * SAME >= fastest)
        rate, limit = rates[workers]
        if limit == "trainer" and workers == max(rates):
            limit = "reach" if workers == counts[-1] else "memory"
        goal, priced = self._goal, self._machines is not None
        spent = hours_and_costs(goal.samples, rate, kind.price_per_hour if priced else None)
        affordable = goal.max_cost is None or (spent["cost"] or 0) <= goal.max_cost
        return PlanOption(
            machines={kind.name: 1} if priced else {},
            learner=kind.name if priced else None,
            worker=None,
            workers=0,
            cores=kind.cores,
            actors=workers,
            learner_threads=0,
            samples_per_second=rate,
            **spent,
            limit=limit,
            ceilings={},
            memory_bytes=self._memory(workers),
            bytes_per_second=None,
            meets_goal=affordable and spent["hours"] <= (goal.deadline or math.inf),
        )

    def _rate(self, workers: int, kind: MachineKind) -> tuple[Estimate, Limit]:
        """Return the least of the trainer's own rate and the rate that the cores allow."""
        like = self._nearest(workers)
        rate = recommendation.rate(like)
        if self.curve and (
            like.actors != workers or (like.oversubscribed and kind.cores > self._cores)
        ):
            rate = self.curve.rate(workers)
        assert rate.low and rate.high
        # Slower cores are taken to slow everything. Faster ones may not help a trainer that waits.
        slower = min(1.0, kind.core_speed)
        cores = Cores(kind.cores, kind.threads_per_core, efficiency=kind.core_efficiency)
        used = median(run.cores_used for run in like.runs)
        ceiling = (
            cores.equivalents * kind.core_speed * recommendation.median(like) / max(used, 0.01)
        )
        middle, high = min(slower * rate.median, ceiling), rate.high * kind.core_speed
        low = min(
            slower * rate.low, middle * rate.low / min(rate.median, recommendation.median(like))
        )
        high = max(middle, min(high, middle * rate.high / rate.median * max(1.0, kind.core_speed)))
        limit: Limit = "cpu" if ceiling < SAME * slower * rate.median else "trainer"
        return Estimate(median=middle, low=min(low, middle), high=high), limit

    def _memory(self, workers: int) -> int:
        like = self._nearest(workers)
        return SYSTEM_BYTES + max(run.memory_bytes for run in like.runs) * workers // like.actors

    def _nearest(self, workers: int) -> MeasuredPoint:
        """Return the measured point with the most workers up to this count."""
        return [point for point in self.points if point.actors <= workers][-1]
