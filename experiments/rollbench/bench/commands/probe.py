"""The `probe` command: measures this machine's speed relative to the one that ran a sweep."""

import logging
import math
import time
from collections.abc import Mapping
from dataclasses import replace
from operator import methodcaller
from pathlib import Path
from statistics import median
from typing import Any

from threadpoolctl import threadpool_limits

from rollbench.actors.inference.batching import CallCost, seconds_per_call
from rollbench.actors.inspection.pacing import FlatOut
from rollbench.actors.policies.own_network import OwnNetwork
from rollbench.analysis.forecast.forecasting import FARTHEST, ForecastModel
from rollbench.analysis.forecast.inputs import Declined, forecast_inputs, settings_at, swept
from rollbench.bench.experiment import Experiment
from rollbench.bench.harness import short_windows
from rollbench.bench.harness.code_hashes import changed
from rollbench.bench.harness.points import PointRunner
from rollbench.config import machines
from rollbench.config.inference import inference_threads
from rollbench.config.job import Job, in_one_process
from rollbench.config.secret_settings import given_again
from rollbench.config.settings import Settings
from rollbench.core.data.messages import HandOff
from rollbench.core.errors import BadInput, RunFailed, reporting_crashes
from rollbench.core.metrics.timers import Phase, PhaseTimer, Usage
from rollbench.report.text import printable
from rollbench.results import store
from rollbench.results.figures import counted, duration, figure
from rollbench.results.sweep import SweepResult
from rollbench.runtime.interface import Runtime
from rollbench.runtime.launch import launch
from rollbench.runtime.reference import machine_speed
from rollbench.runtime.resources import describe_host
from rollbench.runtime.stalls import undisturbed

log = logging.getLogger("rollbench")

_REPEATS, _WINDOW_SECONDS = 3, 1.2

_WARM_UP_SECONDS = 0.4
_ACTING_PHASES: tuple[Phase, ...] = ("env_step", "reset", "inference")
# An actor that uses the CPU for less than this share of its working time has an env that waits.
_LEAST_CPU_SHARE = 0.7
_LEAST_THREAD_GAIN = 1.25  # the speedup that doubling the learner's threads must bring
_FEWEST_ROWS, _MOST_ROWS = 64, 1024  # the bounds of the larger batch that inference is timed on


def probe_machine(
    source: Path, name: str, price: str, secrets: Mapping[str, Any] | None = None
) -> str:
    """Measure this machine, and return the text of a machines file for `plan` that lists it.

    Speeds are relative to the machine of the sweep stored at `source`. `secrets` supplies again the
    settings whose values that result hides. Raises `BadInput` or `RunFailed`.
    """
    named = {"name": name, "price_per_hour": price}
    amount = machines.machine_kind(named | {"cores": 1}).price_per_hour
    result = swept(store.load(source), "a probe")
    try:
        probe = _Probe(result, ForecastModel(forecast_inputs(result)), secrets or {})
    except Declined as reason:
        raise BadInput(f"no plan can be made from this result: {reason}") from None
    entry = named | {"price_per_hour": amount} | probe.run()
    comments = "".join(f"# {printable(line)}\n" for line in probe.notes)
    return comments + machines.as_file({n: v for n, v in entry.items() if v is not None})


class _Probe:
    """Times a stored sweep's env, learner and inference on this machine, for a comparison."""

    def __init__(
        self, result: SweepResult, model: ForecastModel, secrets: Mapping[str, Any]
    ) -> None:
        self._result, self._point = result, model.inputs.points[0]
        self._central = model.inputs.sizing.inference != "actor"
        self._most_actors = min(model.inputs.sizing.most_actors, FARTHEST * model.largest.actors)
        here = {"actors": 1, "device": "auto", "baseline": False}
        here |= {"inference": "actor", "inference_threads": None}
        stored = settings_at(result, self._point).overridden(here)
        settings = Settings.parse(given_again(stored.model_dump(exclude_unset=True), secrets))
        experiment = Experiment(settings, None)
        if edited := changed(result.user_code or {}, experiment.setup.user_code):
            raise BadInput(
                f"{', '.join(edited)} changed since that result. Run the sweep again first."
            )
        self._settings, self._machine = experiment.settings, experiment.machine
        # A budget may have forced a smaller batch, whose samples cost the learner more.
        job, last = experiment.jobs[0], self._point.repeats[-1]
        while job.demand.samples_per_update > 1.5 * last.trained / last.updates and (
            half := short_windows.halved(job, keep_minibatch=False)
            or short_windows.half_batch(job, keep_minibatch=False)
        ):
            job = experiment.setup.plan(half)
        self._job = replace(job, checkpoint=experiment.setup.checkpoint)
        self._swept_actors = Usage.total(each.actors for each in self._point.repeats)
        self._swept_learner = Usage.total(each.learner for each in self._point.repeats)
        self.notes = [
            f"{', '.join([self._machine.cpu, *self._machine.gpus])}, compared with the run of "
            f"{self._settings.env} on {result.started_at:%Y-%m-%d %H:%M %Z}."
        ]

    def run(self) -> dict[str, Any]:
        """Return this machine's fields for the machines file, such as its cores and their speed."""
        machine = self._machine
        log.info("Starting Ray")
        with launch(self._settings, machine.usable_cores, len(machine.gpus)) as runtime:
            speed, efficiency = self._measure_cores(runtime)
            length = self._job.sizing.shortest_rollout
            short_job = replace(
                self._job, collector=replace(self._job.collector, rollout_length=length)
            )
            (rollout,) = runtime.trial(short_job, lambda: methodcaller("collect"))
        with reporting_crashes("the learner"):
            seconds, threads = self._measure_learner(short_job, rollout)
        with reporting_crashes("the network"):
            inference = self._measure_server(threads) | self._measure_own_network()
        # Receiving a batch takes CPU time even if the learner is on a GPU.
        receiving = self._swept_learner.working("transport")
        learner = (self._swept_learner.working("update") + receiving) / (
            seconds + receiving / speed
        )
        return {
            "cores": machine.usable_cores,
            "threads_per_core": round(describe_host("").threads_per_core, 2),
            "core_speed": float(f"{speed:.3g}"),
            "core_efficiency": efficiency and round(min(1.0, efficiency), 2),
            "memory_gib": round(machine.memory_bytes / 2**30, 1),
            "gpus": len(machine.gpus),
            "learner_speed": float(f"{learner:.3g}"),
            "learner_threads": threads,
            **inference,
        }

    def _measure_cores(self, runtime: Runtime) -> tuple[float, float | None]:
        """Return one core's speed relative to the sweep's machine, and the cores' efficiency.

        Efficiency is the share of that speed which each core keeps when all cores are busy. It is
        None if it could not be measured.
        """
        cores, runner = self._machine.usable_cores, PointRunner(None, attached=False)
        # These actors run the network themselves, so they compare only with actors that did too.
        cpu_bound = not self._central and _computes(self._swept_actors)
        alone, together, references = [], [], []
        for index in range(_REPEATS):
            log.info("Stepping the env, repeat %d of %d", index + 1, _REPEATS)
            alone += self._step_envs(runtime, 1)
            references.append(machine_speed())
            if cpu_bound and cores > 1 and not runner.notes:
                usages = runner.attempt(
                    "Stepping on all cores", lambda: self._step_envs(runtime, math.ceil(cores))
                )
                rate = sum(each.samples / each.seconds for each in usages or ())
                together += [rate * _core_seconds(alone[-1]) / cores] * bool(usages)
        self.notes += runner.notes.values()
        rate = median(each.samples / each.seconds for each in alone)
        self.notes.append(f"One actor stepped {figure(rate)} samples/s.")
        efficiency = median(together) if together else None
        if cpu_bound and self._covers_resets(min(each.samples for each in alone)):
            return _core_seconds(self._swept_actors) / median(map(_core_seconds, alone)), efficiency
        why = "the env resets too rarely for a short test" if cpu_bound else "the env mostly waits"
        why = "the sweep's actors did no inference" if self._central else why
        if stored := [each.machine_speed for each in self._point.repeats if each.machine_speed]:
            self.notes.append(f"core_speed comes from a fixed CPU benchmark, because {why}.")
            return median(references) / median(stored), efficiency
        self.notes.append(f"core_speed was not measured and is set to 1, because {why}.")
        return 1.0, efficiency

    def _covers_resets(self, samples: float) -> bool:
        """Return whether a run of this many samples gives a fair estimate of the cost of resets.

        That holds if every env finishes about three episodes, or if resets take little time.
        """
        point = self._point
        episode = (point.episode_length or math.inf) * point.envs_per_actor
        return (point.reset_share or 0) < 0.1 or samples >= 3 * episode

    def _step_envs(self, runtime: Runtime, actors: int) -> list[Usage]:
        """Let this many actors collect as fast as they can, with no learner, and return timings."""
        job = replace(self._job, actors=actors)

        def attempt() -> list[Usage]:
            return runtime.trial(
                job, lambda: FlatOut(time.time() + _WARM_UP_SECONDS, _WINDOW_SECONDS)
            )

        return undisturbed(attempt, 1, _log_retry)

    def _measure_learner(self, job: Job, rollout: HandOff) -> tuple[float, int]:
        """Return the learner's seconds per sample, and the number of threads that achieves it.

        The thread count is doubled for as long as each doubling makes updates 25% faster.
        """
        from rollbench.bench.micro.on_device import TINY_LEARNING_RATE, Updates  # imports torch

        replay, sequence = in_one_process(job).build_replay(), 0
        # Insert the same rollout repeatedly, since a slow env would take long to fill a batch.
        while (draw := replay.draw()) is None:
            replay.reserve(0)
            replay.receive(replace(rollout, sequence=sequence))
            sequence += 1
        job = replace(
            job, options=job.options.model_copy(update={"learning_rate": TINY_LEARNING_RATE})
        )
        best, threads = (math.inf, 1), 1
        while threads == 1 or (
            threads <= self._machine.usable_cores / 2 and not self._machine.gpus
        ):
            log.info("Timing the learner on %s", counted(threads, "thread"))
            work = Updates(replace(job, compute=replace(job.compute, threads=threads)), draw.batch)
            windows = [work.window(_WINDOW_SECONDS / 2) for _ in range(_REPEATS)]
            seconds = median(w.seconds / w.calls for w in windows) / job.demand.samples_per_update
            if seconds * _LEAST_THREAD_GAIN > best[0]:
                break
            best, threads, device = (seconds, threads), 2 * threads, work.facts.device
        self.notes.append(
            f"The learner alone trained on {figure(1 / best[0])} samples/s, on {device}."
        )
        return best

    def _measure_server(self, learner_threads: int) -> dict[str, float]:
        """Time central inference on this machine's device, up to a batch that a plan may need."""
        cores, job = self._machine.usable_cores, self._job
        many = self._settings.model_copy(update={"actors": (max(2, int(cores)),)})
        threads = 1 if self._machine.gpus else inference_threads(many, cores, learner_threads)
        where = "the GPU" if self._machine.gpus else counted(threads, "thread")
        log.info("Timing central inference on %s", where)
        spec, rows = job.collector.policy, int(self._most_actors * job.collector.columns)
        job = replace(job, sizing=replace(job.sizing, inference_threads=threads))
        rows = min(max(rows, _FEWEST_ROWS), _MOST_ROWS)
        cost = CallCost.measure(job.build_network(spec), spec, rows)
        self.notes.append(
            f"A call of central inference took {duration(cost.fixed)} and "
            f"{duration(cost.per_row)} for each row, on {where}, timed at 1 and {rows:,} rows."
        )
        return {
            "inference_call_seconds": float(f"{cost.fixed:.3g}"),
            "inference_row_seconds": float(f"{cost.per_row:.3g}"),
            "inference_threads": threads,
        }

    def _measure_own_network(self) -> dict[str, float]:
        """Time one actor's own inference, if the sweep did not."""
        if not self._central:
            return {}
        spec, rows = self._job.collector.policy, self._job.collector.columns
        network, timer = OwnNetwork(spec, rows), PhaseTimer()
        with threadpool_limits(1, user_api="blas"):
            timer.restart()
            seconds = seconds_per_call(network, spec, rows)
            timer.lap("inference")
        if not _computes(timer.usage(rows)):
            self.notes.append(
                "actor_inference_seconds is left out, because the network mostly waits, and many "
                "actors might wait for the same thing."
            )
            return {}
        return {"actor_inference_seconds": float(f"{seconds:.3g}")}


def _computes(usage: Usage) -> bool:
    """Return whether a process spent most of its working time on the CPU, and not waiting."""
    return usage.cpu >= _LEAST_CPU_SHARE * (usage.busy - usage.known_starved)


def _core_seconds(usage: Usage) -> float:
    """Return the core-seconds that the actors spent on env steps and inference per sample.

    An actor whose envs run in subprocesses or threads may use several cores at once.
    """
    at_once = max(1.0, usage.cpu / (usage.busy - usage.known_starved))
    return usage.working(*_ACTING_PHASES) * at_once


def _log_retry(error: RunFailed) -> None:
    log.warning("A window is being redone: %s", error.summary)
