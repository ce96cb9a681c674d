"""Runs a trainer's command for each point and repeat, in turn."""

import logging
import tempfile
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from rollbench.analysis import commands
from rollbench.bench import machine
from rollbench.bench.live import Observer
from rollbench.bench.measuring.command import Command
from rollbench.bench.measuring.counter import TIME
from rollbench.bench.measuring.counts import Counts, env_names
from rollbench.bench.measuring.cycles import Choice, choose
from rollbench.bench.recording import Folder, Recording
from rollbench.config.measure_settings import MeasureSettings
from rollbench.core.errors import BadInput, RunFailed
from rollbench.core.gpus import gpu_utilization
from rollbench.results.figures import configuration, figure
from rollbench.results.measure import CommandRun, MeasuredPoint, MeasureResult
from rollbench.runtime.reference import machine_speed

log = logging.getLogger("rollbench")

_POLL_SECONDS = 0.25
_NO_ENV = "no env"
_NOT_COUNTED = (
    "Gymnasium's envs are counted in any Python that it starts on this machine, unless that "
    "ignores PYTHONPATH. For any other env, add: getattr(sys, 'rollbench_count', id)(env)"
)


def measure(command: Sequence[str], *, out: Folder = None, **settings: Any) -> MeasureResult:
    """Count the env steps per second of a trainer's command, for each value of its placeholders.

    `settings` are the command line's options, with underscores. A point whose command fails is
    marked `failed`. Raises `BadInput`.
    """
    if isinstance(command, str):
        raise BadInput("give the command as a list of arguments: no shell is used")
    return run_measure(MeasureSettings.parse({"command": command, **settings}), out, None)


def run_measure(settings: MeasureSettings, out: Folder, observer: Observer | None) -> MeasureResult:
    recording = Recording(out)
    here = machine.describe()
    result = MeasureResult(
        started_at=datetime.now(UTC),
        config=settings.model_dump(mode="json") | {"algo": settings.trainer, "env": _NO_ENV},
        # The command may have another Python, whose packages are not these.
        machine=here.model_copy(update={"versions": {"rollbench": here.versions["rollbench"]}}),
        threads={},
        points=[
            MeasuredPoint(actors=n, overrides=each, command=settings.words(each | {"actors": n}))
            for each in settings.variants()
            for n in sorted(settings.actors)
        ],
    )
    with recording.keeping(result):
        for number in range(settings.repeats):
            for point in result.points[:: -1 if number % 2 else 1]:
                if point.status != "failed":
                    _repeat(settings, result, point)
                    commands.conclude(result)
                    recording.save(result)
                    if observer:
                        observer.saved(result)
    return result


def _repeat(settings: MeasureSettings, result: MeasureResult, point: MeasuredPoint) -> None:
    name = f"[{len(point.runs) + 1}/{settings.repeats}] {configuration(point)}"
    with tempfile.TemporaryDirectory(prefix="rollbench-", ignore_cleanup_errors=True) as folder:
        try:
            run = _Run(settings, name, Path(folder), bool(result.machine.gpus)).of(point.command)
        except RunFailed as error:
            log.info("%s: failed: %s", name, str(error).splitlines()[0])
            kept = {each: getattr(point, each) for each in (*point.identity(), "command", "runs")}
            failed = MeasuredPoint(status="failed", error=str(error), **kept)
            result.points[result.points.index(point)] = failed
            return
        finally:
            seen = {*env_names(Path(folder)), *result.config["env"].split(", ")} - {_NO_ENV}
            result.config["env"] = ", ".join(sorted(seen)[:3]) or _NO_ENV
    commands.add_run(point, run, result.machine.usable_cores)
    log.info("%s: %s env steps/s", name, figure(run.steps / run.seconds))


class _Run:
    def __init__(self, settings: MeasureSettings, name: str, folder: Path, has_gpu: bool) -> None:
        self._settings, self._name, self._folder, self._has_gpu = settings, name, folder, has_gpu
        self._began = time.monotonic()
        self._cpu: list[tuple[float, float]] = []  # each with its time
        self._gpu: list[tuple[float, float]] = []
        self._memory: list[int] = []

    def of(self, words: Sequence[str]) -> CommandRun:
        with Command(words, self._folder) as command:
            choice = self._watch(command)
        counts, edges = (
            Counts.read(self._folder),
            (choice.began, choice.began + choice.span.seconds),
        )
        before, after = np.interp(edges, [t for t, _ in self._cpu], [s for _, s in self._cpu])
        gpu = [share for when, share in self._gpu if edges[0] <= when <= edges[1]]
        return CommandRun(
            **dict(choice.span),
            total_steps=counts.steps,
            startup_seconds=counts.rows[0, TIME] - self._began,
            cores_used=(after - before) / choice.span.seconds,
            memory_bytes=sum(self._memory),
            processes=len(self._memory),
            gpu_utilization=fmean(gpu) if gpu else None,
            machine_speed=machine_speed(),
            doubts=choice.doubts,
        )

    def _watch(self, command: Command) -> Choice:
        settings = self._settings
        while True:
            time.sleep(_POLL_SECONDS)
            status, now = command.process.poll(), time.monotonic()
            self._cpu.append((now, command.cpu_seconds()))
            if self._has_gpu and (share := gpu_utilization()) is not None:
                self._gpu.append((now, share))
            counts = Counts.read(self._folder)
            choice = choose(counts, settings.seconds)
            why = f"; going on, as {choice.doubts[-1]}" if choice and choice.doubts else ""
            log.debug("%s: %s steps%s", self._name, f"{counts.steps:,}", why)
            done = choice is not None and not choice.doubts
            if status is None and choice and (done or len(self._cpu) % 8 == 0 or not self._memory):
                self._memory = command.memory()
            if status is None and not done and now - self._began < settings.max_seconds:
                continue
            # One that ends by itself must have had a whole window.
            if (
                choice
                and not status
                and (status is None or choice.span.seconds >= settings.seconds)
            ):
                return choice
            raise RunFailed(f"{self._fault(status, counts)}\n{command.last_output()}")

    def _fault(self, status: int | None, counts: Counts) -> str:
        after = f"after {time.monotonic() - self._began:.1f} s and {counts.steps:,} env steps"
        if status:
            how = f"exited with status {status}" if status > 0 else f"died of signal {-status}"
            return f"the command {how}, {after}."
        how = "ended" if status == 0 else "reached --max-seconds"
        if not counts.steps:
            return f"the command {how} without stepping an env. {_NOT_COUNTED}"
        advice = "Let it train for longer, or lower --seconds" if status == 0 else "Raise it"
        return f"the command {how} {after}, too soon for a window of whole cycles. {advice}."
