"""Starts the runtime that the settings ask for, and stops it again."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from rollbench.config.settings import Settings
from rollbench.core.errors import BadInput, NoRoom, ProcessDied
from rollbench.runtime.interface import Runtime
from rollbench.runtime.serial import SerialRuntime


def surrounding_cluster(settings: Settings) -> str | None:
    """Return the address of the Ray cluster that this process is connected to or is a job of."""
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
) -> Iterator[Runtime]:
    """Start a runtime for the block: the serial one, a Ray of our own, or the cluster at `address`.

    `cores` and `gpus` describe this host, and are used only for a Ray of our own.
    """
    if settings.backend == "serial":
        yield SerialRuntime()
        return

    from rollbench.runtime.on_ray.connection import attached_ray, embedded_ray
    from rollbench.runtime.on_ray.placement import Placement
    from rollbench.runtime.on_ray.runtime import RayRuntime
    from rollbench.runtime.on_ray.waiting import Waiter, ray_servers

    with ExitStack() as stack:
        variables = stack.enter_context(
            attached_ray(address) if address else embedded_ray(cores, gpus)
        )
        # A JAX env must use the same device in every worker as it did when it was checked here.
        variables = {**variables, "JAX_PLATFORMS": os.environ.get("JAX_PLATFORMS", "cpu")}
        waiter = Waiter(settings.step_timeout, ray_servers())
        patience = settings.cluster_wait if address else None
        placement = Placement(waiter, variables, settings.device, patience)
        stack.callback(placement.release)
        runtime = RayRuntime(placement)
        try:
            # A process that dies as it starts is started again by the first run.
            with suppress(ProcessDied):
                actors = max(settings.actors)
                # On a cluster, the servers wait until it is known where the actors are.
                served = settings.inference == "central" and actors > 1 and address is None
                runtime.start(actors, settings.baseline, served, settings.replay_shards)
        except NoRoom as error:
            raise BadInput(str(error)) from None
        yield runtime
