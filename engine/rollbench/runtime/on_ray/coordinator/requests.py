"""A request that cannot be answered yet waits on its own thread, so that it blocks no other."""

import time
from queue import SimpleQueue

from rollbench.runtime.on_ray.protocol import Reply, RolloutPermit, pack


class Request:
    """A Ray call whose thread waits until the thread of some later call answers it."""

    def __init__(self, actor: int = -1, version: int = -1) -> None:
        self.actor = actor
        self.version = version  # the version of the weights that the caller has
        self._since: float | None = None
        self._answers: SimpleQueue[Reply[object]] = SimpleQueue()

    def answer(self, value: object) -> None:
        held = 0.0 if self._since is None else time.perf_counter() - self._since
        self._answers.put(Reply(value, held))

    def reply(self) -> object:
        """Wait for the answer, and return it in the form in which Ray should send it."""
        self._since = time.perf_counter()
        reply = self._answers.get()
        weights = reply.value.weights if isinstance(reply.value, RolloutPermit) else None
        return reply if weights and weights.stored else pack(reply)
