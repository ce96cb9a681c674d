"""What a suite is given, and what it gives back."""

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


class Context:
    """One suite's settings, and the owner of whatever its cases start."""

    def __init__(self, settings: MicroSettings, machine: Machine) -> None:
        self.settings = settings
        self.machine = machine
        self._stack = ExitStack()
        self._numbered = 0

    def own(self, resource: AbstractContextManager[Resource]) -> Resource:
        """Enter `resource` until the suite ends."""
        return self._stack.enter_context(resource)

    def number(self, envs: int) -> int:
        """The first {index} of this many copies, which live beside all others of the suite."""
        self._numbered += envs
        return self._numbered - envs

    def close(self) -> None:
        self._stack.close()

    @cached_property
    def environment(self) -> Environment:
        """The user's env, vectorized as a sweep would by default."""
        return self.probed("auto")

    def probed(self, vectorization: Literal["auto", "sync"]) -> Environment:
        given = self.settings.model_dump(include={"env", "env_kwargs", "wrapper", "autoreset"})
        given |= {"step_timeout": self.settings.step_timeout, "vectorization": vectorization}
        settings = Settings.parse(given)
        # It is not tried out, since an env that breaks should fail only the suites that use it.
        return first_look.examine(settings, partial(first_look.described, settings), steps=1)

    def ray_worker(self, build: Callable[[], object]) -> BenchWorker:
        """The first of these starts Ray."""
        from rollbench.runtime.on_ray.worker import RayWorker

        return self.own(RayWorker(build, self._ray_variables))

    @cached_property
    def _ray_variables(self) -> Mapping[str, str | None]:
        from rollbench.runtime.on_ray.connection import embedded_ray

        return self.own(embedded_ray(self.machine.usable_cores, len(self.machine.gpus)))


@dataclass(frozen=True)
class Recipe:
    name: str  # `compare` matches cases by it, so it holds the sizes that tell them apart
    unit: str
    build: Callable[[], TimedWork]
    envs: int = 0  # copies of the user's env that it makes, which sets a deadline for that


@dataclass(frozen=True)
class Suite:
    """`recipes` starts nothing, and raises `BadInput` for what cannot work."""

    recipes: Callable[[Context], Iterable[Recipe]]
    call: Callable[[MicroSettings], str]  # says what one timed call is
