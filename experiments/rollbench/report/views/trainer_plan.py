"""Writes the sentences of a plan for a user's own trainer."""

from rollbench.analysis.forecast.trainer_plans import FARTHEST, TrainerPlanner
from rollbench.config.plan_settings import PlanGoal
from rollbench.report.views.plan_answer import LIMITS, described
from rollbench.results.figures import counted, joined
from rollbench.results.plan import PlanOption

ASSUMPTIONS = [
    "The rates count the env steps that the trainer collects, and the actors are its workers.",
    "The trainer runs on one machine, and a GPU is given no speed-up.",
    "Memory grows in proportion to the workers. The hours leave out start-up.",
]


def answer(planner: TrainerPlanner, best: PlanOption, goal: PlanGoal, sign: str) -> list[str]:
    has_goal = goal.deadline is not None or goal.max_cost is not None
    title = "The cheapest" if best.cost is not None else "The fastest"
    if has_goal:
        title = "The best for your goal" if best.meets_goal else "Nothing meets your goal. Closest"
    counts = joined([f"{point.actors:,}" for point in planner.points])
    most = planner.points[-1].actors
    if planner.curve is None:
        basis = (
            f"The plan keeps to the workers that were measured ({counts}). To go beyond them, "
            "measure at least two counts that leave cores free."
        )
    elif best.actors > most:
        basis = (
            f"The plan extends the curve of {counts} workers, to at most {FARTHEST * most:,}. The "
            f"trainer may stop scaling sooner, so the slow end of the interval assumes no gain "
            f"beyond {counted(most, 'worker')}."
        )
    else:
        basis = f"The plan is based on the measured rates of {counts} workers."
    may_be_late = best.hours <= (goal.deadline or 0) < best.hours_high
    late = ["At the slow end of its interval, that option would be late."] * may_be_late
    limit = f"Its limit is {LIMITS[best.limit]}."
    return [f"{title}: {described(best, sign)}.", *late, limit, basis]
