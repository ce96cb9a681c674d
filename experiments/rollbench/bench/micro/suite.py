"""The interface of a micro-benchmark suite: the context it receives and the cases it defines."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Literal, TypeVar

from rollbench.actors.envs.environment import Environment
from rollbench.bench.harness import first_look
from rollbench.bench.micro.work import TimedWork
from rollbench.bench.micro.workers import BenchWorker
from rollbench.config.micro_settings import MicroSettings
from rollbench.config.settings import Settings
from rollbench.results.common import Machine

Resource = TypeVar("Resource")


class SuiteContext:
    """The settings of one suite, and the envs and workers to close when the suite ends."""

    def __init__(self, settings: MicroSettings, machine: Machine) -> None:
        self.settings = settings
        self.machine = machine
        self._stack = ExitStack()
        self._numbered = 0

    def own(self, resource: AbstractContextManager[Resource]) -> Resource:
        """Enter a context manager now, and exit it when the suite ends."""
        return self._stack.enter_context(resource)

    def reserve_indices(self, envs: int) -> int:
        """Reserve `{index}` values for this many env copies, and return the first value.

        All of a suite's envs are alive together, so each copy needs an index of its own.
        """
        self._numbered += envs
        return self._numbered - envs

    def close(self) -> None:
        self._stack.close()

    @cached_property
    def environment(self) -> Environment:
        """The user's env, vectorized as a sweep would by default."""
        return self.described("auto")

    def described(self, vectorization: Literal["auto", "sync"]) -> Environment:
        """Create the user's env with this vectorization, and return a description of it."""
        names = {"env", "env_kwargs", "wrapper", "autoreset", "env_device"}
        given = self.settings.model_dump(include=names)
        given |= {"step_timeout": self.settings.step_timeout, "vectorization": vectorization}
        settings = Settings.parse(given)
        # The env is not stepped here, so that a broken env fails only the suites that use it.
        describe = partial(first_look.described, settings)
        return first_look.examine(settings, describe, steps=1, device_of=lambda env: env.device)

    def ray_worker(self, build: Callable[[], object]) -> BenchWorker:
        """Build an object in a new Ray worker. The first call starts Ray."""
        from rollbench.runtime.on_ray.worker import RayWorker

        return self.own(RayWorker(build, self._ray_variables))

    @cached_property
    def _ray_variables(self) -> Mapping[str, str | None]:
        from rollbench.runtime.on_ray.connection import embedded_ray

        return self.own(embedded_ray(self.machine.usable_cores, len(self.machine.gpus)))


@dataclass(frozen=True)
class Recipe:
    """One case of a suite: its name, the unit that it counts, and a function that builds it."""

    name: str  # `compare` matches cases by name, so include the sizes that distinguish them
    unit: str
    build: Callable[[], TimedWork]
    envs: int = 0  # the copies of the user's env that `build` creates, which sets its timeout


@dataclass(frozen=True)
class Suite:
    """A group of related micro-benchmark cases.

    `recipes` lists the cases without starting anything, and raises `BadInput` for settings that
    cannot work.
    """

    recipes: Callable[[SuiteContext], Iterable[Recipe]]
    call: Callable[[MicroSettings], str]  # returns a sentence that describes one timed call
