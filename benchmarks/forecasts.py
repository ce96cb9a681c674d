"""Forecasts from small sweeps, against sweeps of 4 and 10 times the actors."""

from dataclasses import dataclass
from statistics import median

from benchmarks import rig, staging
from benchmarks.page import table
from benchmarks.real_workloads import WORKLOADS
from rollbench.analysis.recommendation import median as median_rate
from rollbench.results.figures import figure, interval
from rollbench.results.sweep import Forecast, Outlook, Point, SweepResult
from rollbench.runtime.resources import usable_cores


@dataclass(frozen=True)
class Trial:
    workload: str
    told: Forecast | None  # None if it was declined
    outlook: Outlook
    found: Point

    @property
    def error(self) -> float:
        return self.told.samples_per_second.median / median_rate(self.found) - 1

    @property
    def held(self) -> bool:
        rate = self.told.samples_per_second
        return rate.low <= median_rate(self.found) <= rate.high


def forecast() -> str:
    """The small sweeps are commands. The large ones share a Ray, whose start takes longest."""
    small = {name: small_sweep(name) for name in WORKLOADS}
    large = {name: large_sweep(name) for name, each in WORKLOADS.items() if each.link}
    for most in sorted({max(each.forecast) for each in WORKLOADS.values()}):
        with rig.shared(most):
            names = [name for name, each in WORKLOADS.items() if max(each.forecast) == most]
            large |= {name: large_sweep(name) for name in names}
    return report([trial for name in WORKLOADS for trial in trials(name, small[name], large[name])])


def small_sweep(name: str) -> SweepResult:
    workload = WORKLOADS[name].for_many_actors()
    asked = {"forecast": workload.forecast, "forecast_cores": usable_cores()}
    asked |= {"actors": workload.measured, "envs_per_actor": 8 if workload.simulator else 1}
    return staging.sweep(f"small {name}", workload, workload.cores, **asked)


def large_sweep(name: str) -> SweepResult:
    workload = WORKLOADS[name].for_many_actors()
    asked = {"actors": workload.forecast, "envs_per_actor": 8 if workload.simulator else 1}
    return staging.sweep(f"large {name}", workload, here=True, **asked)


def trials(name: str, small: SweepResult, large: SweepResult) -> list[Trial]:
    told = {each.actors: each for each in small.forecast}
    return [Trial(name, told.get(point.actors), small.outlook, point) for point in large.points]


def report(all_trials: list[Trial]) -> str:
    totals = []
    for chosen_on, title in ((False, "held out"), (True, "chosen on (‡)")):
        group = [each for each in all_trials if WORKLOADS[each.workload].chosen_on == chosen_on]
        if made := [each for each in group if each.told]:
            errors = [abs(each.error) for each in made]
            held = sum(each.held for each in made)
            totals.append(
                (
                    title,
                    len(made),
                    len(group) - len(made),
                    f"{median(errors):.1%}",
                    f"{max(errors):.1%}",
                    f"{held} ({held / len(made):.0%})",
                )
            )
    header = ["workloads", "forecasts", "declined", "median error", "worst", "intervals that held"]
    return (
        table(header, [*totals, ("target", "", "", "10%", "25%", "85%")])
        + "\n\n"
        + table(
            ["workload", "check", "actors", "forecast", "limit", "measured", "error"],
            map(_row, all_trials),
        )
    )


def _row(trial: Trial) -> tuple[object, ...]:
    name = trial.workload + " ‡" * WORKLOADS[trial.workload].chosen_on
    check = trial.outlook.backtest
    checked = f"{check.forecast / check.measured - 1:+.0%}" if check else ""
    start, measured = (name, checked, trial.found.actors), figure(median_rate(trial.found))
    if trial.told is None:
        return *start, "declined", "", measured, ""
    rate, ceilings = trial.told.samples_per_second, trial.told.ceilings
    return (
        *start,
        f"{figure(rate.median)} ({interval(rate)})",
        min(ceilings, key=ceilings.get),
        measured if trial.held else f"**{measured}**",
        f"{trial.error:+.1%}",
    )
