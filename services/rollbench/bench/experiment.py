"""What a sweep and a training run share: checks up front, a runtime, and a result kept on disk."""

import fcntl
import logging
import os
import tempfile
import time
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar

from rollbench.actors.probe import probe
from rollbench.bench import machine, store
from rollbench.bench.report import html
from rollbench.bench.result import Machine, SweepResult, TrainResult
from rollbench.core.errors import BadInput, RunFailed
from rollbench.core.settings import Settings
from rollbench.runtime.budget import Train
from rollbench.runtime.job import Job, learner_threads, plan
from rollbench.runtime.launch import Runtimes, launch

log = logging.getLogger("rollbench")

Folder = str | os.PathLike[str] | None

Resumable = TypeVar("Resumable", SweepResult, TrainResult)

# Settings that leave what has been measured valid.
_FREE_ON_RESUME = {
    *(
        "label",
        "repeats",
        "seeds",
        "step_timeout",
        "max_restarts",
        "cluster_wait",
        "checkpoint_seconds",
    ),
    *("forecast", "forecast_cores", "forecast_learner_speedup"),
}
_ACTOR_BYTES = 60 * 2**20  # the least that a Ray worker with NumPy and Gymnasium holds


class Experiment:
    """Making one raises `BadInput` for whatever can be known to be wrong before Ray starts."""

    def __init__(
        self, settings: Settings, out: Folder, *, address: str | None = None, resume: bool = False
    ) -> None:
        self._address = address
        self._began = time.perf_counter()
        self.machine = machine.describe()
        threads = learner_threads(settings, self.machine.usable_cores)
        self.settings = settings.model_copy(update={"learner_threads": threads})
        if address is None:
            self._check_machine()
        elif settings.backend == "serial":
            raise BadInput("--address needs --backend ray")
        self._environment = probe(settings.env, settings.env_kwargs, settings.vectorization)
        self._frames_per_sample = self._environment.source.frames_per_sample
        if address:
            self._environment = replace(
                self._environment, source=self._environment.source.shipped()
            )
        self.jobs = [
            self.plan(actors, envs)
            for envs in sorted(settings.envs_per_actor)
            for actors in sorted(settings.actors)
        ]
        self._out = None if out is None else _usable_folder(Path(out), resume)
        if resume and out is None:
            raise BadInput("--resume needs --out, the folder of the run to go on with")
        self._resume = resume

    def plan(self, actors: int, envs: int) -> Job:
        return plan(self.settings, self._environment, actors, envs, self.machine.memory_bytes)

    def training_task(self) -> Train:
        s = self.settings
        return Train(s.max_steps, s.target_return, s.eval_every, s.eval_episodes)

    def header(self) -> dict[str, Any]:
        """The fields that every kind of result starts with."""
        resolved = {"vectorization": self._environment.vectorization}
        return {
            "started_at": datetime.now(UTC),
            "config": self.settings.model_dump(mode="json") | resolved,
            "machine": self.machine,
            "frames_per_sample": self._frames_per_sample,
            "threads": {"actors": 1, "replay": 1, "learner": self.settings.learner_threads},
        }

    def earlier(
        self, kind: type[Resumable], free: Collection[str] = (), same_machine: bool = True
    ) -> Resumable | None:
        """The result to go on from, when resuming one that was measured the same way."""
        if not (self._resume and self._out and (self._out / store.FILE_NAME).exists()):
            return None
        result = store.load(self._out)
        if not isinstance(result, kind):
            raise BadInput(f"cannot resume {self._out}: it holds a {result.kind} result")
        # Through today's model, so that settings added since then take their defaults.
        then = Settings.parse(result.config).model_dump(mode="json") | _hardware(result.machine)
        now = self.header()["config"] | _hardware(self.machine if same_machine else result.machine)
        changed = [
            f"{name} was {then[name]!r} and is {value!r}"
            for name, value in now.items()
            if then[name] != value and name not in {*_FREE_ON_RESUME, *free}
        ]
        if changed:
            raise BadInput(f"cannot resume {self._out}: {'; '.join(changed)}")
        return result

    @contextmanager
    def running(self, result: store.Stored) -> Iterator[Runtimes]:
        """However the block ends, the result is saved with a status that says how."""
        with self.recording(result):
            if self.settings.backend == "ray":
                log.info("Attaching to Ray" if self._address else "Starting Ray")
            cores, gpus = self.machine.usable_cores, len(self.machine.gpus)
            with launch(self.settings, cores, gpus, self._address) as runtimes:
                result.startup_seconds = time.perf_counter() - self._began
                yield runtimes

    @contextmanager
    def recording(self, result: store.Stored) -> Iterator[None]:
        with _locked(self._out), self._with_status(result):
            yield

    @contextmanager
    def _with_status(self, result: store.Stored) -> Iterator[None]:
        self.save(result)
        try:
            yield
            result.status = "complete"
        except Exception as error:
            result.status, result.error = "failed", str(error)
            raise
        except BaseException:
            result.status = "interrupted"
            raise
        finally:
            self.save(result)
            if self._out:
                with _writing(self._out):
                    store.write_text(self._out / "report.html", html.render(result))
                log.info("Saved %s and report.html", self._out / store.FILE_NAME)

    def save(self, result: store.Stored) -> None:
        if self._out:
            with _writing(self._out):
                store.save(result, self._out)

    def _check_machine(self) -> None:
        if self.settings.device == "cuda" and not self.machine.gpus:
            raise BadInput(
                "--device cuda needs an NVIDIA GPU, and none is visible (check nvidia-smi and "
                "CUDA_VISIBLE_DEVICES). Use --device cpu."
            )
        actors, most = max(self.settings.actors), self.machine.memory_bytes // _ACTOR_BYTES
        if self.settings.backend == "ray" and actors > most:
            raise BadInput(
                f"{actors:,} actors of at least {_ACTOR_BYTES // 2**20} MiB each do not fit in "
                f"{self.machine.memory_bytes / 2**30:.1f} GiB. Measure fewer, and use --forecast."
            )


def _hardware(described: Machine) -> dict[str, Any]:
    return described.model_dump(include={"cpu", "usable_cores", "gpus"})


@contextmanager
def _locked(out: Path | None) -> Iterator[None]:
    """Keeps a second run, such as a --resume of one that is still going, out of the folder."""
    with ExitStack() as stack:
        if out:
            descriptor = os.open(out, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise BadInput(f"another run is writing to {out}") from None
            except OSError:
                log.debug("%s is on a file system without locks", out)
        yield


def _usable_folder(out: Path, resume: bool) -> Path:
    try:
        if not resume and (out / store.FILE_NAME).exists():
            raise BadInput(f"{out / store.FILE_NAME} exists: use --resume, or another --out")
        out.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=out).close()
    except OSError as error:
        raise BadInput(f"cannot write to --out {out}: {error.strerror}") from None
    return out


@contextmanager
def _writing(out: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RunFailed(f"cannot write to {out}: {error.strerror}") from None
