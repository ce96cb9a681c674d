"""What a sweep and a training run share: checks up front, a runtime, and a result kept on disk."""

import logging
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from rollbench.actors.probe import probe
from rollbench.bench import machine, store
from rollbench.bench.report import html
from rollbench.bench.result import SweepResult, TrainResult
from rollbench.core.errors import BadInput, RunFailed
from rollbench.core.settings import Settings
from rollbench.runtime.budget import Train
from rollbench.runtime.job import Job, learner_threads, plan
from rollbench.runtime.launch import Runtimes, launch

log = logging.getLogger("rollbench")

Folder = str | os.PathLike[str] | None

_ACTOR_BYTES = 60 * 2**20  # the least that a Ray worker with NumPy and Gymnasium holds


class Experiment:
    """Making one raises `BadInput` for whatever can be known to be wrong before Ray starts."""

    def __init__(self, settings: Settings, out: Folder) -> None:
        self._began = time.perf_counter()
        self.machine = machine.describe()
        threads = learner_threads(settings, self.machine.usable_cores)
        self.settings = settings.model_copy(update={"learner_threads": threads})
        self._check_machine()
        self._environment = probe(settings.env, settings.env_kwargs, settings.vectorization)
        self.jobs = [
            self.plan(actors, envs)
            for envs in sorted(settings.envs_per_actor)
            for actors in sorted(settings.actors)
        ]
        self._out = None if out is None else _usable_folder(Path(out))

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
            "threads": {"actors": 1, "replay": 1, "learner": self.settings.learner_threads},
        }

    @contextmanager
    def running(self, result: SweepResult | TrainResult) -> Iterator[Runtimes]:
        """However the block ends, the result is saved with a status that says how."""
        self.save(result)
        try:
            if self.settings.backend == "ray":
                log.info("Starting Ray")
            with launch(self.settings, self.machine.usable_cores, len(self.machine.gpus)) as both:
                result.startup_seconds = time.perf_counter() - self._began
                yield both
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

    def save(self, result: SweepResult | TrainResult) -> None:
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


def _usable_folder(out: Path) -> Path:
    try:
        if (out / store.FILE_NAME).exists():
            raise BadInput(f"{out / store.FILE_NAME} exists: move it, or choose another --out")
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
