"""Writes a sweep's advice: the change that should gain most, and the command that tests it."""

import math
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rollbench.analysis.advice.remedies import WORTH_TRYING, Predictor, Remedy, serial_remedies
from rollbench.analysis.forecast.forecasting import ERROR_OF_CHANGE, ForecastModel
from rollbench.analysis.forecast.inputs import Declined, forecast_inputs, settings_at, survey_of
from rollbench.analysis.recommendation import (
    TOLERANCE,
    by_problem,
    measured,
    median,
    problem,
    smallest_enough,
)
from rollbench.config import settings_file
from rollbench.config.settings import Settings
from rollbench.core.metrics.sizing import ACTOR_BYTES
from rollbench.core.options.learning import OnPolicyOptions
from rollbench.results.common import Estimate
from rollbench.results.figures import configuration, setting, times, typed, with_interval
from rollbench.results.sweep import Point, SweepResult, Verdict

_USUAL_BUDGET = 120
_USABLE_MEMORY = 0.8  # the share of the machine's memory that an advised run may need
_ALWAYS_TYPED = "actors", "envs_per_actor", "learner_threads"  # Their defaults depend on the sweep.


@dataclass(frozen=True)
class Whereabouts:
    """What a command needs to say about a sweep that the sweep's result does not record."""

    folder: Path | None = None
    address: str | None = None
    budget: float | None = None


def add_advice(result: SweepResult, where: Whereabouts) -> None:
    """Add advice to the verdict of each point.

    The best point of each learning problem gets a prediction. Every other point is compared with
    that one, so that no advice contradicts the recommendation.
    """
    for name, points in by_problem(result.points).items():
        if not (rated := measured(points)):
            continue
        chosen = smallest_enough(rated)
        baselines = [each for each in result.baselines if problem(each) == name]
        for point in rated:
            assert point.verdict is not None
            point.verdict = Verdict(evidence=point.verdict.evidence, advice="")
            if point is chosen:
                part = result.model_copy(update={"points": points, "baselines": baselines})
                _Adviser(part, chosen, where, can_plan=points[0] is result.points[0]).advise()
            elif (gain := median(chosen) / median(point)) > 1 + TOLERANCE:
                point.verdict.advice = f"{configuration(chosen)} measured {times(gain)} this rate."


class _Adviser:
    def __init__(
        self, result: SweepResult, point: Point, where: Whereabouts, can_plan: bool
    ) -> None:
        assert point.verdict is not None
        self._result, self._point, self._verdict, self._where = result, point, point.verdict, where
        self._can_plan = can_plan and where.folder is not None  # `plan` reads the first problem.
        self._settings = settings_at(result, point)
        self._model: ForecastModel | None = None

    def advise(self) -> None:
        try:
            if self._settings.backend == "serial":
                self._advise_one_process()
            else:
                self._advise_on_ray(ForecastModel(forecast_inputs(self._result)))
        except Declined as reason:
            self._verdict.advice, self._verdict.gain = f"No gain can be predicted: {reason}.", None

    def _advise_one_process(self) -> None:
        if len(self._point.repeats) < 2:
            raise Declined("one repeat does not show how much the rate varies. Raise --repeats")
        if not self._advise_remedy(serial_remedies(self._point, self._settings.step_ready)):
            self._verdict.advice = f"No setting is expected to gain {WORTH_TRYING - 1:.0%} here."

    def _advise_on_ray(self, model: ForecastModel) -> None:
        if not any(point is self._point for point in model.inputs.points):
            raise Declined("the best point has only one repeat. Raise --repeats")
        self._model, survey = model, survey_of(self._result, self._point)
        predictor = Predictor(model.inputs, self._point, model.measured_on, survey)
        options = self._settings.algorithm_options if self._settings.algo == "ppo" else None
        remedies = predictor.remedies(self._settings.step_ready)
        if isinstance(options, OnPolicyOptions):  # This comes last, as it affects learning.
            remedies += filter(None, [predictor.looser_lag(options.max_policy_lag)])
        if self._advise_remedy(remedies):
            return
        verdict, relief = self._verdict, predictor.reliefs()[0]
        verdict.advice = f"No setting is expected to gain {WORTH_TRYING - 1:.0%} on this machine."
        if relief.gain >= WORTH_TRYING and not model.crowding_hidden:
            verdict.gain = relief.gain
            verdict.advice += f" With {relief.change}, expect {self._expected(relief.gain, {})}."
            if relief.can_be_rented and self._can_plan:
                words = ["rollbench", "plan", str(self._where.folder), "--samples", "100M"]
                verdict.command = shlex.join(words)

    def _advise_remedy(self, remedies: list[Remedy]) -> bool:
        """Advise the first remedy that can run and should beat everything measured, if any does."""
        best = max(map(median, measured([*self._result.points, *self._result.baselines])))
        usable = [
            each
            for each in remedies
            if each.gain * median(self._point) >= WORTH_TRYING * best and self._can_run(each)
        ]
        if not usable:
            return False
        # Of two sizes of one change, the smaller is advised if it gains nearly as much.
        alike = [each for each in usable if each.setting == usable[0].setting]
        enough = [each for each in alike if each.gain >= (1 - TOLERANCE) * alike[0].gain]
        remedy, verdict = min(enough, key=lambda each: each.actors or each.new), self._verdict
        verdict.advice = f"{remedy.action}: expect {self._expected(remedy.gain, remedy.changes)}."
        verdict.gain, verdict.changes = remedy.gain, remedy.changes
        verdict.command = self._comparing(remedy)
        return True

    def _can_run(self, remedy: Remedy) -> bool:
        """Return whether a change is new, fits the machine, and is smaller than any failure."""
        point, result = self._point, self._result
        changed = point.changes() | remedy.changes
        if any(each.changes() == changed for each in result.points):
            return False
        actors, envs = changed["actors"], changed["envs_per_actor"]
        failed = [each for each in result.points if each.status == "failed"]
        if actors * envs > point.actors * point.envs_per_actor and any(
            each.actors * each.envs_per_actor <= actors * envs for each in failed
        ):
            return False
        # The env has only been seen to work with one copy in each process.
        if remedy.setting == "envs_per_actor" and remedy.old == 1:
            return False
        if remedy.setting == "vectorization" and self._settings.step_ready < 1:
            return False
        used = point.repeats[-1].memory_bytes
        own = max(0, used.get("actor", 0) - ACTOR_BYTES) * envs / point.envs_per_actor
        processes = actors * (1 + envs * (self._settings.vectorization == "async"))
        needed = processes * ACTOR_BYTES + actors * own + used.get("learner", 0)
        if self._where.address:  # Each actor and shard, and the learner, reserve one CPU.
            cores = sum(host.usable_cores for host in point.repeats[-1].hosts)
            shards = changed.get("replay_shards", self._settings.replay_shards)
            return bool(actors + 1 + shards * (shards > 1) <= cores)
        return bool(needed <= _USABLE_MEMORY * result.machine.memory_bytes)

    def _expected(self, gain: float, changes: dict[str, Any]) -> str:
        """State a gain and the new rate. Raises `Declined` if its interval would be too wide."""
        rate, error = gain * median(self._point), 0.0
        if model := self._model:
            known = model.rate(changes.get("actors", self._point.actors), model.measured_on)
            error = math.log((known.high or known.median) / known.median)
        if changes.keys() != {"actors"}:
            error = math.hypot(error, ERROR_OF_CHANGE)
        expected = Estimate(median=rate, low=rate / math.exp(error), high=rate * math.exp(error))
        return f"about {times(gain)} the rate, or {with_interval(expected)}"

    def _comparing(self, remedy: Remedy) -> str:
        """Return the sweep that measures the point with and without a change, in turns."""
        values: dict[str, Any] = settings_file.settings_of(self._settings)
        values |= remedy.changes | {"baseline": False}
        values |= {"checkpoint": self._settings.checkpoint, "address": self._where.address}
        env, wrappers = values.pop("env"), values.pop("wrapper", [])
        usual = Settings.parse({"env": env}).model_dump(mode="json")
        flags = {n: v for n, v in values.items() if n in _ALWAYS_TYPED or v != usual.get(n)}
        both = f"{setting(remedy.old)},{setting(remedy.new)}"
        if remedy.setting in ("actors", "envs_per_actor"):
            flags[remedy.setting] = both
        else:
            flags.pop(remedy.setting, None)
            flags["vary"] = f"{remedy.setting}={both}"
        if self._result.usual_sizes:  # Without a budget, these sizes would take too long.
            flags["budget"] = round(self._where.budget or _USUAL_BUDGET)
            flags = {name: v for name, v in flags.items() if name not in self._result.usual_sizes}
        words = ["rollbench", "sweep", env]
        words += [word for wrapper in wrappers for word in ("--wrapper", wrapper)]
        return f"{shlex.join(words)} {typed(flags)}"
