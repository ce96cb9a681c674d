"""The setup that sweep, train, tune and profile share: validation, a runtime and a saved result."""

import logging
import math
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar

from rollbench.bench import machine
from rollbench.bench.harness.code_hashes import changed
from rollbench.bench.harness.env_counts import OpenSizes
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
    """One run of a command: its validated settings, its jobs and its output folder.

    The constructor raises `BadInput` for every mistake that can be found before Ray starts.
    `open_sizes` says which sizes it may choose for a tensor simulator. By default it chooses one
    value for each size that the settings leave unset.
    """

    def __init__(
        self,
        settings: Settings,
        out: Folder,
        *,
        address: str | None = None,
        resume: bool = False,
        open_sizes: OpenSizes | None = None,
    ) -> None:
        self._address = address
        self._began = time.perf_counter()
        self.recording = recording = Recording(out, resume)
        self._working_folder = Path.cwd()
        self.machine = machine.describe()
        resumed = recording.folder if isinstance(recording.earlier, TrainResult) else None
        self.site = Site(self.machine, address, resumed)
        earlier = recording.earlier.config if recording.earlier else {}
        self._open_sizes = (open_sizes or OpenSizes.of(settings))._replace(earlier=earlier)
        overrides, variants = zip(*settings.variants(), strict=True)
        self.setups = list(map(self._setup, hidden_variants(overrides, {}), variants))
        self.setup = first = self.setups[0]
        self.settings, self.jobs = first.settings, first.jobs
        self.traces = Traces(recording, points=sum(len(each.jobs) for each in self.setups))
        self._user_code = {name: code for s in self.setups for name, code in s.user_code.items()}
        self.config = hidden_settings(self._config(settings))
        found = [text for each in self.setups for text in each.warnings]
        self.warnings = list(dict.fromkeys(found))
        for warning in self.warnings:
            log.warning("%s", warning)

    def _setup(self, overrides: dict[str, Any], settings: Settings) -> Setup:
        if settings.inference == "auto" and (stored := self._stored_inference(overrides)):
            settings = settings.model_copy(update={"inference": stored})
        try:
            return Setup(self.site, settings, overrides, self._open_sizes)
        except BadInput as error:
            if overrides:
                raise BadInput(f"with {variant(overrides)}: {error}") from None
            raise

    def _stored_inference(self, overrides: dict[str, Any]) -> str | None:
        """Return the mode in which a resumed sweep began this variant, or None for a new one.

        Timing the network again could choose the other mode, and mix both in one point's repeats.
        """
        earlier = self.recording.earlier
        for point in earlier.points if type(earlier) is SweepResult else ():
            if point.variant == variant(overrides):
                return "central" if point.sizing and point.sizing.inference != "actor" else "actor"
        return None

    def _config(self, settings: Settings) -> dict[str, Any]:
        """Return the settings to store in result.json, with their defaults filled in.

        A setting that differs between the variants of --vary is stored as the user gave it, or as
        None if the user did not give it.
        """
        first, *others = (each.config() for each in self.setups)
        given = settings.model_dump(mode="json", exclude_unset=True)
        differing = {name for name in first for each in others if each[name] != first[name]}
        as_given = {"algo": settings.algo, "vary": list(settings.vary)}
        return first | {name: given.get(name) for name in differing} | as_given

    def resize(self, changes: dict[str, Any]) -> None:
        """Change the sizes of the batch and the rollouts in every variant."""
        for setup in self.setups:
            setup.resize(changes)
        self.settings, self.jobs = self.setup.settings, self.setup.jobs
        self.config |= changes

    def header(self) -> dict[str, Any]:
        """Return the fields that all kinds of result share, such as the config and the machine."""
        threads: dict[str, int] = {}
        for setup in self.setups:  # each role's count is from the first variant that has the role
            threads |= setup.threads() | threads
        return {
            "started_at": datetime.now(UTC),
            "config": dict(self.config),
            "machine": self.machine,
            "user_code": self._user_code,
            "warnings": list(self.warnings),
            "frames_per_sample": self.setup.environment.frames_per_sample,
            "threads": threads,
        }

    def earlier(self, kind: type[Resumable]) -> Resumable | None:
        """Return the stored result that --resume continues, or None if the run is new.

        Raises `BadInput` if the settings, the hardware or the user's code have changed in a way
        that would make new measurements incomparable with the stored ones.
        """
        if (result := self.recording.earlier) is None:
            return None
        if type(result) is not kind:
            raise BadInput(
                f"cannot resume: --out holds a {result.kind} result. Choose another --out."
            )
        # Parsing fills in the default of any setting that the stored result lacks.
        stored = Settings.parse(result.config).model_dump(mode="json") | result.machine.hardware()
        stored |= {n: None for n, v in result.config.items() if v is None is self.config.get(n)}
        # Training compares no rates, so it may resume on another machine.
        training = result.kind == "train"
        current = self.config | (result.machine if training else self.machine).hardware()
        declared = Settings.declarations().items()
        may_change = {name for name, each in declared if each.may_change in ("always", result.kind)}
        reasons = [
            f"{name} was {stored[name]!r} and is {value!r}"
            for name, value in current.items()
            if name not in may_change and differ_beyond_secrets(name, stored[name], value)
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
            log.warning(
                "The stored run has no hashes of your code, so rollbench cannot check that the "
                "code is unchanged"
            )
        return result

    @contextmanager
    def running(self, result: store.Stored, needs: Settings | None = None) -> Iterator[Runtime]:
        """Start the runtime and yield it. Save the result at the end, however the block exits.

        The runtime is started for the settings in `needs`, or by default for the experiment's own.
        """
        with self.recording.keeping(result), ExitStack() as stack:
            # An env may change the working folder, so restore the caller's afterwards.
            stack.callback(os.chdir, self._working_folder)
            needs = needs or self.runtime_settings()
            if needs.backend == "ray":
                log.info("Attaching to Ray" if self._address else "Starting Ray")
            cores, gpus = self.machine.usable_cores, len(self.machine.gpus)
            with chdir(self._working_folder):  # Ray's workers inherit this working folder
                runtime = stack.enter_context(launch(needs, cores, gpus, self._address))
            result.startup_seconds = time.perf_counter() - self._began
            yield runtime

    def runtime_settings(self, most_actors: float = math.inf) -> Settings:
        """Return settings for one runtime that can run each job of up to `most_actors` actors."""
        actors = {job.actors for each in self.setups for job in each.jobs}
        every = [each.settings for each in self.setups]
        devices, backends = {each.device for each in every}, {each.backend for each in every}
        changes = {
            "actors": tuple(count for count in actors if count <= most_actors),
            "backend": "ray" if "ray" in backends else "serial",
            "device": devices.pop() if len(devices) == 1 else "auto",
            "inference": "central" if any(s.inference == "central" for s in every) else "actor",
            "baseline": self.settings.baseline or len(backends) > 1,
        }
        return self.settings.model_copy(update=changes)
