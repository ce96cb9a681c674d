"""Starts the runtime that the settings ask for, and stops it again."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from rollbench.core.errors import BadInput, NoRoom
from rollbench.core.settings import Settings
from rollbench.runtime.interface import Runtime
from rollbench.runtime.serial import SerialRuntime


@dataclass(frozen=True)
class Runtimes:
    main: Runtime
    baseline: Runtime


@contextmanager
def launch(
    settings: Settings, cores: float, gpus: int, address: str | None = None
) -> Iterator[Runtimes]:
    """`cores` and `gpus` are this host's, and matter only without a cluster's `address`."""
    if settings.backend == "serial":
        yield Runtimes(SerialRuntime(), SerialRuntime())
        return

    from rollbench.runtime.on_ray.connection import attached_ray, embedded_ray
    from rollbench.runtime.on_ray.placement import Placement
    from rollbench.runtime.on_ray.runtime import BaselineRuntime, RayRuntime

    with attached_ray(address) if address else embedded_ray(cores, gpus) as variables:
        placement = Placement(
            variables, settings.device, settings.cluster_wait if address else None
        )
        main, baseline = RayRuntime(placement), BaselineRuntime(placement)
        try:
            if settings.baseline:
                baseline.spawn()
            main.start(max(settings.actors))
        except NoRoom as error:
            raise BadInput(str(error)) from None
        if settings.baseline:
            baseline.start()
        yield Runtimes(main, baseline)
