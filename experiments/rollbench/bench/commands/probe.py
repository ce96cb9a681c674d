"""Measures this machine against the one that a sweep ran on, for the machines file."""

import logging
import math
import time
from collections.abc import Mapping
from dataclasses import replace
from operator import methodcaller
from pathlib import Path
from statistics import median
from typing import Any

from rollbench.actors.inspection.pacing import FlatOut
from rollbench.analysis.forecast.findings import Declined, findings, settings_at, swept
from rollbench.analysis.forecast.forecasting import Model
from rollbench.bench.experiment import Experiment
from rollbench.bench.harness.code_hashes import changed
from rollbench.bench.harness.points import Runner
from rollbench.config import machines
from rollbench.config.job import Job
from rollbench.config.secret_settings import given_again
from rollbench.config.settings import Settings
from rollbench.core.data.messages import HandOff
from rollbench.core.errors import BadInput, RunFailed, reporting_crashes
from rollbench.core.metrics.timers import Phase, Usage
from rollbench.report.text import printable
from rollbench.results import store
from rollbench.results.figures import counted, figure
from rollbench.results.sweep import SweepResult
from rollbench.runtime.interface import Runtime
from rollbench.runtime.launch import launch
from rollbench.runtime.reference import machine_speed
from rollbench.runtime.resources import describe_host
from rollbench.runtime.stalls import undisturbed

log = logging.getLogger("rollbench")

ROUNDS, SECONDS = 3, 1.2

_WARM_UP = 0.4  # seconds
_ACTING: tuple[Phase, ...] = ("env_step", "reset", "inference")
_COMPUTING = 0.7  # the share of its time in which an actor computes, if its env does not wait
_WORTH_A_THREAD = 1.25  # what twice the learner's threads must gain


def probe_machine(
    source: Path, name: str, price: str, secrets: Mapping[str, Any] | None = None
) -> str:
    """A machines file with this machine alone. Raises `BadInput` or `RunFailed`.

    `secrets` are the settings that give again what the result hides.
    """
    named = {"name": name, "price_per_hour": price}
    amount = machines.machine_kind(named | {"cores": 1}).price_per_hour
    result = swept(store.load(source), "a probe")
    try:
        probe = _Probe(result, Model(findings(result)), secrets or {})
    except Declined as reason:
        raise BadInput(f"no plan can be made from this result: {reason}") from None
    entry = named | {"price_per_hour": amount} | probe.run()
    comments = "".join(f"# {printable(line)}\n" for line in probe.notes)
    return comments + machines.as_file({n: v for n, v in entry.items() if v is not None})


class _Probe:
    def __init__(self, result: SweepResult, model: Model, secrets: Mapping[str, Any]) -> None:
        self._result, self._point = result, model.findings.points[0]
        here = {"actors": 1, "device": "auto", "baseline": False}
        stored = settings_at(result, self._point).overridden(here)
        settings = Settings.parse(given_again(stored.model_dump(exclude_unset=True), secrets))
        experiment = Experiment(settings, None)
        if edited := changed(result.user_code or {}, experiment.setup.user_code):
            raise BadInput(f"{', '.join(edited)} changed since that result: sweep again first")
        self._settings, self._machine = experiment.settings, experiment.machine
        self._job = replace(experiment.jobs[0], checkpoint=experiment.setup.checkpoint)
        self._swept = Usage.total(each.actors for each in self._point.repeats)
        self._learner = Usage.total(each.learner for each in self._point.repeats)
        self.notes = [
            f"{', '.join([self._machine.cpu, *self._machine.gpus])}, against the run of "
            f"{self._settings.env} on {result.started_at:%Y-%m-%d %H:%M %Z}."
        ]

    def run(self) -> dict[str, Any]:
        machine = self._machine
        log.info("Starting Ray")
        with launch(self._settings, machine.usable_cores, len(machine.gpus)) as runtime:
            speed, efficiency = self._cores(runtime)
            length = self._job.sizing.shortest_rollout
            brief = replace(
                self._job, collector=replace(self._job.collector, rollout_length=length)
            )
            (rollout,) = runtime.trial(brief, lambda: methodcaller("collect"))
        with reporting_crashes("the learner"):
            seconds, threads = self._updates(brief, rollout)
        # Receiving a batch is the cores' work, on any device.
        receiving = self._learner.working("transport")
        learner = (self._learner.working("update") + receiving) / (seconds + receiving / speed)
        return {
            "cores": machine.usable_cores,
            "threads_per_core": round(describe_host("").threads_per_core, 2),
            "core_speed": float(f"{speed:.3g}"),
            "core_efficiency": efficiency and round(min(1.0, efficiency), 2),
            "memory_gib": round(machine.memory_bytes / 2**30, 1),
            "gpus": len(machine.gpus),
            "learner_speed": float(f"{learner:.3g}"),
            "learner_threads": threads,
        }

    def _cores(self, runtime: Runtime) -> tuple[float, float | None]:
        """The speed of one core, and the efficiency of each when all are busy."""
        cores, runner = self._machine.usable_cores, Runner(None, attached=False)
        computes = self._swept.cpu >= _COMPUTING * (self._swept.busy - self._swept.starved)
        alone, together, references = [], [], []
        for index in range(ROUNDS):
            log.info("Stepping the env, round %d of %d", index + 1, ROUNDS)
            alone += self._flat_out(runtime, 1)
            references.append(machine_speed())
            if computes and cores > 1 and not runner.notes:
                every = runner.attempt(
                    "Stepping on all cores", lambda: self._flat_out(runtime, math.ceil(cores))
                )
                rate = sum(each.samples / each.seconds for each in every or ())
                together += [rate * _core_seconds(alone[-1]) / cores] * bool(every)
        self.notes += runner.notes.values()
        rate = median(each.samples / each.seconds for each in alone)
        self.notes.append(f"One actor stepped {figure(rate)} samples/s.")
        efficiency = median(together) if together else None
        if computes and self._is_typical(min(each.samples for each in alone)):
            return _core_seconds(self._swept) / median(map(_core_seconds, alone)), efficiency
        why = "its resets are too far apart to time" if computes else "it mostly waits"
        if stored := [each.machine_speed for each in self._point.repeats if each.machine_speed]:
            self.notes.append(f"core_speed is that of fixed work, and not of the env, as {why}.")
            return median(references) / median(stored), efficiency
        self.notes.append(f"core_speed was not measured: the env cannot tell it, as {why}.")
        return 1.0, efficiency

    def _is_typical(self, samples: float) -> bool:
        """Whether so short a run pays for resets as a long one does, or they hardly matter."""
        point = self._point
        episode = (point.episode_length or math.inf) * point.envs_per_actor
        return (point.reset_share or 0) < 0.1 or samples >= 3 * episode

    def _flat_out(self, runtime: Runtime, actors: int) -> list[Usage]:
        job = replace(self._job, actors=actors)

        def attempt() -> list[Usage]:
            return runtime.trial(job, lambda: FlatOut(time.time() + _WARM_UP, SECONDS))

        return undisturbed(attempt, 1, _redoing)

    def _updates(self, job: Job, rollout: HandOff) -> tuple[float, int]:
        """The learner's seconds for a sample, at the threads that are worth their cores."""
        from rollbench.bench.micro.on_device import STANDING_STILL, Updates  # imports torch

        replay, sequence = job.build_replay(), 0
        while (draw := replay.draw()) is None:  # a slow env need not fill a batch
            replay.reserve(0)
            replay.receive(replace(rollout, sequence=sequence))
            sequence += 1
        job = replace(job, options=job.options.model_copy(update={"learning_rate": STANDING_STILL}))
        best, threads = (math.inf, 1), 1
        while threads == 1 or (
            threads <= self._machine.usable_cores / 2 and not self._machine.gpus
        ):
            log.info("Timing the learner on %s", counted(threads, "thread"))
            work = Updates(replace(job, compute=replace(job.compute, threads=threads)), draw.batch)
            windows = [work.window(SECONDS / 2) for _ in range(ROUNDS)]
            seconds = median(w.seconds / w.calls for w in windows) / job.demand.samples_per_update
            if seconds * _WORTH_A_THREAD > best[0]:
                break
            best, threads, device = (seconds, threads), 2 * threads, work.facts.device
        self.notes.append(f"The learner alone took {figure(1 / best[0])} samples/s, on {device}.")
        return best


def _core_seconds(usage: Usage) -> float:
    """Of acting, for a sample. Subprocesses and threads may use several cores at once."""
    at_once = max(1.0, usage.cpu / (usage.busy - usage.starved))
    return usage.working(*_ACTING) * at_once


def _redoing(error: RunFailed) -> None:
    log.warning("A window is being redone: %s", error.summary)
