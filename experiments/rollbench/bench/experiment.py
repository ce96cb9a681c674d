"""What a sweep, a training run and a profile share: checks up front, a runtime and a result."""

import logging
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar

from rollbench.bench import machine
from rollbench.bench.harness.code_hashes import changed
from rollbench.bench.harness.recording import Folder, Recording
from rollbench.bench.harness.setup import Setup, Site
from rollbench.bench.harness.tracing import Traces
from rollbench.config.secret_settings import differ_beyond_secrets, hidden_settings, hidden_variants
from rollbench.config.settings import Settings
from rollbench.core.errors import BadInput
from rollbench.results import store
from rollbench.results.common import variant
from rollbench.results.sweep import SweepResult
from rollbench.results.training import TrainResult
from rollbench.results.tune import TuneResult
from rollbench.runtime.interface import Runtime
from rollbench.runtime.launch import launch

log = logging.getLogger("rollbench")

Resumable = TypeVar("Resumable", SweepResult, TrainResult, TuneResult)


class Experiment:
    """Making one raises `BadInput` for whatever can be known to be wrong before Ray starts."""

    def __init__(
        self, settings: Settings, out: Folder, *, address: str | None = None, resume: bool = False
    ) -> None:
        self._address = address
        self._began = time.perf_counter()
        self.recording = recording = Recording(out, resume)
        self._working_folder = Path.cwd()
        self.machine = machine.describe()
        resumed = recording.folder if isinstance(recording.earlier, TrainResult) else None
        self.site = Site(self.machine, address, resumed)
        overrides, variants = zip(*settings.variants(), strict=True)
        self.setups = list(map(self._setup, hidden_variants(overrides, {}), variants))
        self.setup = first = self.setups[0]
        self.settings, self.jobs = first.settings, first.jobs
        self.traces = Traces(recording, points=sum(len(each.jobs) for each in self.setups))
        self._user_code = {name: code for s in self.setups for name, code in s.user_code.items()}
        self.config = hidden_settings(self._config(settings))
        told = [text for each in self.setups for text in each.warnings]
        self.warnings = list(dict.fromkeys(told))
        for warning in self.warnings:
            log.warning("%s", warning)

    def _setup(self, overrides: dict[str, Any], settings: Settings) -> Setup:
        try:
            return Setup(self.site, settings, overrides)
        except BadInput as error:
            if overrides:
                raise BadInput(f"with {variant(overrides)}: {error}") from None
            raise

    def _config(self, settings: Settings) -> dict[str, Any]:
        """A setting that differs between the variants stays as it was given, or is None."""
        first, *others = (each.config() for each in self.setups)
        given = settings.model_dump(mode="json", exclude_unset=True)
        differing = {name for name in first for each in others if each[name] != first[name]}
        kept = {"algo": settings.algo, "vary": list(settings.vary)}
        return first | {name: given.get(name) for name in differing} | kept

    def header(self) -> dict[str, Any]:
        """The fields that every kind of result starts with."""
        return {
            "started_at": datetime.now(UTC),
            "config": dict(self.config),
            "machine": self.machine,
            "user_code": self._user_code,
            "warnings": list(self.warnings),
            "frames_per_sample": self.setup.environment.frames_per_sample,
            "threads": {"actors": 1, "replay": 1, "learner": self.settings.learner_threads},
        }

    def earlier(self, kind: type[Resumable]) -> Resumable | None:
        """The result to go on from, when resuming one that was measured the same way."""
        if (result := self.recording.earlier) is None:
            return None
        if type(result) is not kind:
            raise BadInput(f"cannot resume: --out holds a {result.kind} result")
        # Through today's model, so that settings added since then take their defaults.
        then = Settings.parse(result.config).model_dump(mode="json") | result.machine.hardware()
        then |= {n: None for n, v in result.config.items() if v is None is self.config.get(n)}
        training = result.kind == "train"  # which compares no rates, so it may change machines
        now = self.config | (result.machine if training else self.machine).hardware()
        declared = Settings.declarations().items()
        free = {name for name, each in declared if each.may_change in ("always", result.kind)}
        reasons = [
            f"{name} was {then[name]!r} and is {value!r}"
            for name, value in now.items()
            if name not in free and differ_beyond_secrets(name, then[name], value)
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
    def running(self, result: store.Stored, needs: Settings | None = None) -> Iterator[Runtime]:
        """However the block ends, the result is saved with a status that says how.

        `needs` are the settings to start the runtime for, if not the setups' own.
        """
        with self.recording.keeping(result), ExitStack() as stack:
            stack.callback(os.chdir, self._working_folder)  # the caller's, wherever an env went
            needs = needs or self._needs()
            if needs.backend == "ray":
                log.info("Attaching to Ray" if self._address else "Starting Ray")
            cores, gpus = self.machine.usable_cores, len(self.machine.gpus)
            with chdir(self._working_folder):  # where Ray's workers will start
                runtime = stack.enter_context(launch(needs, cores, gpus, self._address))
            result.startup_seconds = time.perf_counter() - self._began
            yield runtime

    def _needs(self) -> Settings:
        every = [each.settings for each in self.setups]
        devices, backends = {each.device for each in every}, {each.backend for each in every}
        most = {
            "backend": "ray" if "ray" in backends else "serial",
            "device": devices.pop() if len(devices) == 1 else "auto",
            "baseline": self.settings.baseline or len(backends) > 1,
        }
        return self.settings.model_copy(update=most)
