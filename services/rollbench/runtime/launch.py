"""Starts the runtime that the settings ask for, and stops it again."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from rollbench.core.settings import Settings
from rollbench.runtime.interface import Runtime
from rollbench.runtime.serial import SerialRuntime


@dataclass(frozen=True)
class Runtimes:
    main: Runtime
    baseline: Runtime


@contextmanager
def launch(settings: Settings, cores: float, gpus: int) -> Iterator[Runtimes]:
    if settings.backend == "serial":
        yield Runtimes(SerialRuntime(), SerialRuntime())
        return

    from rollbench.runtime.on_ray.embedded import embedded_ray
    from rollbench.runtime.on_ray.runtime import BaselineRuntime, RayRuntime

    # The learner and the baseline never run at once, so they share a GPU.
    share = 0.5 if gpus and settings.device != "cpu" else 0
    with embedded_ray(cores, gpus) as variables:
        main = RayRuntime(variables, max(settings.actors), share)
        baseline = BaselineRuntime(variables, share)
        needed = [main, baseline] if settings.baseline else [main]
        for runtime in needed:
            runtime.start()
        for runtime in needed:
            runtime.wait()
        yield Runtimes(main, baseline)
