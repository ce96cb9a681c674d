"""Hosts an object in a Ray actor, so that a micro benchmark can measure the cost of calling it.

Ray starts the process and carries the calls, so this does not use `core.process.isolation`.
"""

from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Self

import ray
from ray.exceptions import RayError, RayTaskError

from rollbench.core.errors import BadInput, RunFailed, reporting_crashes
from rollbench.runtime.on_ray.process import Variables, set_up

_CLOSE_SECONDS = 5


class _ObjectHost:
    def build(self, build: Callable[[], object], variables: Variables) -> None:
        set_up(variables)
        with reporting_crashes("a Ray worker"):
            self._object = build()

    def call(self, method: str, *arguments: object) -> object:
        with reporting_crashes("a Ray worker"):
            return getattr(self._object, method)(*arguments)


class RayWorker:
    """A handle on an object in a Ray actor, with the methods of `bench.micro.workers.BenchWorker`.

    The handle can be pickled, so that one worker can call another.
    """

    def __init__(self, build: Callable[[], object], variables: Variables) -> None:
        actor_class: Any = ray.remote(_ObjectHost)
        self._host = actor_class.options(num_cpus=0).remote()
        self._replies = deque([self._host.build.remote(build, variables)])

    def send(self, method: str, *arguments: object) -> None:
        self._replies.append(self._host.call.remote(method, *arguments))

    def receive(self) -> Any:
        try:
            return ray.get(self._replies.popleft())
        except RayError as error:
            cause = error.cause if isinstance(error, RayTaskError) else None
            if isinstance(cause, BadInput | RunFailed):
                raise cause from None
            raise RunFailed(f"a Ray worker failed: {error}") from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        with suppress(RayError):
            ray.get(self._host.call.remote("close"), timeout=_CLOSE_SECONDS)
        ray.kill(self._host)
