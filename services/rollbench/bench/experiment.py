"""What a sweep, a training run and a profile share: checks up front, a runtime and a result."""

import logging
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, chdir, contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar

from rollbench.bench import first_look, machine, paths, preflight
from rollbench.bench.code_hashes import changed, code_hashes
from rollbench.bench.recording import Folder, Recording
from rollbench.config.job import Job, learner_threads, plan
from rollbench.config.settings import Settings
from rollbench.core.errors import BadInput
from rollbench.results import checkpoints, store
from rollbench.results.sweep import SweepResult
from rollbench.results.training import TrainResult
from rollbench.runtime.budget import Train
from rollbench.runtime.launch import Runtimes, launch

log = logging.getLogger("rollbench")

Resumable = TypeVar("Resumable", SweepResult, TrainResult)


class Experiment:
    """Making one raises `BadInput` for whatever can be known to be wrong before Ray starts."""

    def __init__(
        self, settings: Settings, out: Folder, *, address: str | None = None, resume: bool = False
    ) -> None:
        self._address = address
        self._began = time.perf_counter()
        self._recording = Recording(out, resume)
        self._working_folder = Path.cwd()
        self._typed = settings.model_dump(mode="json", include=set(paths.PATH_SETTINGS))
        settings = paths.located(settings)
        self.machine = machine.describe()
        if address is None:
            preflight.check_machine(settings, self.machine)
        else:
            preflight.check_address(address, settings.backend)
        local = first_look.look(settings)
        resumed = self.folder if isinstance(self._recording.earlier, TrainResult) else None
        if start := settings.checkpoint or resumed:
            local = replace(local, spaces=checkpoints.trained_spaces(start, local))
        threads = learner_threads(settings, self.machine.usable_cores)
        self.settings = first_look.sized(settings, local).model_copy(
            update={"learner_threads": threads}
        )
        self._environment = replace(local, source=local.source.shipped()) if address else local
        self._user_code = code_hashes(settings, local.files)
        self.warnings = [*settings.unused(), *local.warnings]
        # The largest is planned first, so that a refusal's advice suits them all.
        self.jobs = [self.plan(point) for point in reversed(self.settings.points())][::-1]
        if address is None:
            preflight.check_memory(self.jobs[-1], self.machine)
        path, policy = settings.checkpoint, self.jobs[0].collector.policy
        self.checkpoint = None if path is None else checkpoints.to_start_from(path, policy)
        for warning in self.warnings:
            log.warning("%s", warning)

    def plan(self, overrides: Mapping[str, Any]) -> Job:
        memory, attached = self.machine.memory_bytes, self._address is not None
        return plan(self.settings.overridden(overrides), self._environment, memory, attached)

    def training_task(self) -> Train:
        s = self.settings
        return Train(
            s.max_steps, s.target_return, s.eval_every, s.eval_episodes, s.eval_episode_steps
        )

    def header(self) -> dict[str, Any]:
        """The fields that every kind of result starts with."""
        resolved = self._typed | {"vectorization": self._environment.vectorization}
        return {
            "started_at": datetime.now(UTC),
            "config": self.settings.model_dump(mode="json") | resolved,
            "machine": self.machine,
            "user_code": self._user_code,
            "warnings": list(self.warnings),
            "frames_per_sample": self._environment.frames_per_sample,
            "threads": {"actors": 1, "replay": 1, "learner": self.settings.learner_threads},
        }

    def earlier(self, kind: type[Resumable]) -> Resumable | None:
        """The result to go on from, when resuming one that was measured the same way."""
        if (result := self._recording.earlier) is None:
            return None
        if not isinstance(result, kind):
            raise BadInput(f"cannot resume: --out holds a {result.kind} result")
        # Through today's model, so that settings added since then take their defaults.
        then = Settings.parse(result.config).model_dump(mode="json") | result.machine.hardware()
        training = result.kind == "train"  # which compares no rates, so it may change machines
        now = self.header()["config"] | (result.machine if training else self.machine).hardware()
        declared = Settings.declarations().items()
        free = {name for name, each in declared if each.may_change in ("always", result.kind)}
        reasons = [
            f"{name} was {then[name]!r} and is {value!r}"
            for name, value in now.items()
            if then[name] != value and name not in free
        ]
        edited = ", ".join(changed(result.user_code or {}, self._user_code))
        if edited and not training:
            reasons.append(f"{edited} changed, and new repeats would measure other code")
        if reasons:
            raise BadInput(
                f"cannot resume: {'; '.join(reasons)}. Change that back, or choose another --out."
            )
        if edited:
            self.warnings.append(f"Training was resumed after {edited} changed.")
            log.warning("%s", self.warnings[-1])
        elif result.user_code is None and self._user_code:
            log.warning("This run has no record of your code, so a change would go unnoticed")
        return result

    @contextmanager
    def running(self, result: store.Stored) -> Iterator[Runtimes]:
        """However the block ends, the result is saved with a status that says how."""
        with self._recording.keeping(result), ExitStack() as stack:
            stack.callback(os.chdir, self._working_folder)  # the caller's, wherever an env went
            if self.settings.backend == "ray":
                log.info("Attaching to Ray" if self._address else "Starting Ray")
            cores, gpus = self.machine.usable_cores, len(self.machine.gpus)
            with chdir(self._working_folder):  # where Ray's workers will start
                runtimes = stack.enter_context(launch(self.settings, cores, gpus, self._address))
            result.startup_seconds = time.perf_counter() - self._began
            yield runtimes

    @property
    def folder(self) -> Path | None:
        """Absolute, and for reading. To write, use `writing`."""
        return self._recording.folder

    def writing(self) -> AbstractContextManager[Path]:
        """Yields the folder, within `running`. See `Recording.writing`."""
        return self._recording.writing()

    def save(self, result: store.Stored) -> None:
        self._recording.save(result)
