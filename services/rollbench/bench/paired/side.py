"""One version of the user's code, in a process of its own."""

import logging
import os
import sys
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from rollbench.bench import paths
from rollbench.bench.experiment import Experiment
from rollbench.bench.paired.checkouts import Checkout
from rollbench.bench.paired.own_time import Reading
from rollbench.bench.paired.sampler import Sampler
from rollbench.bench.paired.work import Acting, Training, Work
from rollbench.bench.profiling.ownership import Ownership
from rollbench.config.ab_settings import Scope
from rollbench.config.settings import Settings
from rollbench.core.errors import BadInput
from rollbench.core.watchdog import Watchdog
from rollbench.results.ab import Effort


class Side:
    """Call `prepare`, `open`, and then `take` for each slice."""

    def __init__(self, checkout: Checkout, settings: Settings, core: int) -> None:
        self._core = core
        self._checkout = checkout
        self._is_yours = Ownership("")
        self._given = settings
        self._closing = ExitStack()
        self._sampler: Sampler | None = None
        sys.dont_write_bytecode, os.environ["PYTHONDONTWRITEBYTECODE"] = True, "1"
        logging.getLogger("rollbench").addHandler(logging.NullHandler())  # the driver warns

    def prepare(self) -> dict[str, Any]:
        """Takes the first look at the env, and returns the start of a result."""
        settings = paths.moved(self._given, self._moved)
        sys.path[:] = [self._moved(str(Path(folder).absolute())) for folder in sys.path]
        os.environ["PWD"] = str(self._checkout.folder)
        os.chdir(self._checkout.folder)
        self._experiment = Experiment(settings, None)
        return self._experiment.header()

    def open(self, scope: Scope, envs: int, first_index: int) -> None:
        """The copies' {index} counts from `first_index`, since the other side's are live too."""
        self.close()
        job = self._experiment.setup.plan({"envs_per_actor": envs})
        collector = replace(job.collector, first_index=first_index)
        job = replace(job, collector=collector, checkpoint=self._experiment.setup.checkpoint)
        watchdog = self._closing.enter_context(Watchdog(job.step_timeout))
        self._work: Work = (Acting if scope == "env" else Training)(job, watchdog, self._closing)
        self._closing.enter_context(threadpool_limits(1, user_api="blas"))
        self._refuse_shared_code()

    def take(self, steps: int, episodes: int | None = None) -> tuple[Effort, bool]:
        """Up to `steps` steps. Also says whether it stopped early, with so many `episodes` ended.

        With 0 for those, it stops at the first step that gives samples.
        """
        _move_to(self._core)
        step, before = self._work.step, self._work.phases()
        samples, ended, done = 0.0, 0, False
        with self._sampler.running() if self._sampler else nullcontext():
            began = Reading.now()
            for _ in range(steps):
                more, ending = step()
                samples, ended = samples + more, ended + ending
                if done := episodes is not None and more > 0 and ended >= episodes:
                    break
            now = Reading.now()
        elapsed, seconds = now.clock - began.clock, now.own_seconds_since(began)
        queued = max(0.0, elapsed - seconds)
        phases = {
            phase: (total - before.get(phase, 0.0)) * seconds / elapsed
            for phase, total in self._work.phases().items()
        }
        effort = Effort(
            seconds=seconds, queued=queued, samples=samples, episodes=ended, phases=phases
        )
        return effort, done

    def start_profile(self) -> None:
        self._sampler = Sampler(self._is_yours)

    def functions(self) -> dict[str, float]:
        """The seconds in each of the user's, since `start_profile`."""
        return dict(self._sampler.seconds) if self._sampler else {}

    def close(self) -> None:
        self._closing.close()

    def _moved(self, path: str) -> str:
        """A virtual environment may lie within the user's folder, and serves both sides."""
        full = Path(path).expanduser()
        if not full.is_absolute() or not self._is_yours(f"{full}/_.py"):
            return path
        return str(self._checkout.counterpart(full.resolve()))

    def _refuse_shared_code(self) -> None:
        """Otherwise the working folder would be compared with itself, and always pass."""
        for module in list(sys.modules.values()):
            file = getattr(module, "__dict__", {}).get("__file__")
            if isinstance(file, str) and Path(self._moved(file)).resolve() != Path(file).resolve():
                raise BadInput(
                    f"it imports {file}, which is outside its checkout. Import it from the working "
                    "folder or through PYTHONPATH, and by no absolute path of its own."
                )


def _move_to(core: int) -> None:
    """Cores differ in speed from moment to moment, so both sides start their slices on one.

    They are not pinned to it, which would hold back an env with threads or subprocesses.
    """
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {core})
    os.sched_setaffinity(0, allowed)
