"""Starts the runtime that the settings ask for, and stops it again."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from rollbench.config.settings import Settings
from rollbench.core.errors import BadInput, NoRoom
from rollbench.runtime.interface import Runtime
from rollbench.runtime.serial import SerialRuntime

if TYPE_CHECKING:
    from rollbench.runtime.on_ray.runtime import BaselineRuntime


@dataclass(frozen=True)
class Runtimes:
    main: Runtime
    baseline: "SerialRuntime | BaselineRuntime"


def surrounding_cluster(settings: Settings) -> str | None:
    """The address of the Ray that the caller is connected to, or that runs it as a job."""
    if settings.backend == "serial":
        return None
    ray = sys.modules.get("ray")  # importing it here would slow every refusal of bad input
    if ray and ray.is_initialized():
        return "auto"
    # `ray job submit` sets both. RAY_ADDRESS alone may be left over in any shell.
    return os.environ.get("RAY_ADDRESS") if "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ else None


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

    with ExitStack() as stack:
        variables = stack.enter_context(
            attached_ray(address) if address else embedded_ray(cores, gpus)
        )
        placement = Placement(
            variables, settings.device, settings.cluster_wait if address else None
        )
        stack.callback(placement.release)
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
