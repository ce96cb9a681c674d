"""A call as its server sees it, and the reply that its caller gets."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple


class Reply(NamedTuple):
    value: Any
    held: float = 0.0  # seconds for which the limiter, or a lack of samples, held the request
    error: Exception | None = None

    def checked(self) -> "Reply":
        """Return this reply, or raise the error that the server met."""
        if self.error:
            raise self.error
        return self


class Request:
    """A call that its handler may answer at once, or keep until some later call makes it due."""

    def __init__(self, send: Callable[[Reply], None]) -> None:
        self.send = send
        self._held_since: float | None = None

    def begin_waiting(self) -> None:
        """Note that the handler has returned. From now on, an unanswered request is held."""
        self._held_since = time.perf_counter()

    def answer(self, value: object = None) -> None:
        since = self._held_since
        self.send(Reply(value, 0.0 if since is None else time.perf_counter() - since))


Handler = Callable[[Request, str, tuple[Any, ...]], None]
"""Serves a request, given the name of the method and its arguments. It must not block."""
