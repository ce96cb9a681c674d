"""Checks forecasts from small sweeps against measurements with 4 and 10 times as many actors.

Each workload is swept at 1 and 2 actors, or at 1, 2 and 4. Workloads that only wait have their
waits made four times as long, unless they are marked `brief`. Otherwise two cores would be the
bottleneck of all of them. The link workloads run on two test hosts, which needs root and Debian's
`vde-switch` and `vde-wirefilter`.

In the detailed table, "check" is the backtest error that the small sweep reported for its own
largest point. A bold measurement lies outside the forecast's interval. The small and the large
sweep can be many minutes apart, so a drift in the machine's speed counts as error.
"""

from dataclasses import dataclass
from statistics import median
from unittest.mock import patch

from benchmarks import rig, staging
from benchmarks.page import show_details, table
from benchmarks.real_workloads import WORKLOADS
from rollbench.analysis.recommendation import median as median_rate
from rollbench.results.figures import figure, interval
from rollbench.results.sweep import Forecast, Outlook, Point, SweepResult
from rollbench.runtime.resources import usable_cores


@dataclass(frozen=True)
class Trial:
    workload: str
    told: Forecast | None  # This is None if rollbench declined to forecast.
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
    """Run the small sweeps as commands, and the large ones on one shared Ray to save start-ups."""
    small = {name: small_sweep(name) for name in WORKLOADS}
    larger = sorted((n, name) for name, each in WORKLOADS.items() for n in each.forecast)
    found = {(n, name): large_point(name, n) for n, name in larger if WORKLOADS[name].link}
    # The shared Ray gains actors only as the counts rise, so no idle actor uses CPU time.
    with rig.shared(1):
        found |= {(n, name): large_point(name, n) for n, name in larger}
    return report(
        [
            trial(name, small[name], found[n, name])
            for name, each in WORKLOADS.items()
            for n in each.forecast
        ]
    )


def small_sweep(name: str) -> SweepResult:
    workload = WORKLOADS[name].for_many_actors()
    asked = {"forecast": workload.forecast, "forecast_cores": usable_cores()}
    asked |= {"actors": workload.measured, "envs_per_actor": 8 if workload.simulator else 1}
    return staging.sweep(f"small {name}", workload, workload.cores, **asked)


def large_point(name: str, actors: int) -> Point:
    workload = WORKLOADS[name].for_many_actors()
    asked = {"actors": actors, "envs_per_actor": 8 if workload.simulator else 1}
    with patch(
        "rollbench.bench.harness.env_trials.take_survey", return_value=small_sweep(name).survey
    ):
        return staging.sweep(f"{actors} {name}", workload, here=True, **asked).points[0]


def trial(name: str, small: SweepResult, found: Point) -> Trial:
    told = next((each for each in small.forecast if each.actors == found.actors), None)
    return Trial(name, told, small.outlook, found)


def report(all_trials: list[Trial]) -> str:
    totals = []
    for chosen_on, title in ((False, "held out"), (True, "tuned on")):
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
    details = ["workload", "check", "actors", "forecast", "limit", "measured", "error"]
    show_details(table(details, map(_row, all_trials)))
    return table(header, [*totals, ("target", "", "", "10%", "25%", "85%")])


def _row(trial: Trial) -> tuple[object, ...]:
    name = trial.workload + " (tuned on)" * WORKLOADS[trial.workload].chosen_on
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
