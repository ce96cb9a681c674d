"""Makes calls to a server without waiting, and collects their replies later."""

import select
import time
from itertools import count
from typing import NamedTuple, Protocol

from rollbench.core.linux.sockets import connect
from rollbench.runtime.calls.requests import Reply
from rollbench.runtime.calls.shared_memory import SharedMemory
from rollbench.runtime.calls.sockets import MessageSocket


class PendingCall(Protocol):
    def wait(self, seconds: float) -> bool:
        """Wait for up to so many seconds, and return whether the call has ended."""

    def reply(self) -> Reply:
        """Wait for the reply, and return it. Call this once.

        Raises `ConnectionError` if the server is gone, or any error that its handler raised.
        """


class Caller(Protocol):
    def call(self, method: str, *arguments: object) -> PendingCall: ...

    def close(self) -> None: ...


class LocalCaller:
    """Calls a `LocalServer`. One thread may make calls while another collects the replies."""

    def __init__(self, name: str, memory: SharedMemory) -> None:
        connection = connect(name)
        self._messages = MessageSocket(connection, memory)
        self._numbers = count()
        self._replies: dict[int, Reply] = {}  # They may arrive in any order.
        self._readable = select.poll()
        self._readable.register(connection, select.POLLIN)

    def call(self, method: str, *arguments: object) -> PendingCall:
        self._messages.send((number := next(self._numbers), method, arguments))
        return _LocalCall(self, number)

    def close(self) -> None:
        self._messages.close()

    def wait_for(self, number: int, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while number not in self._replies:
            if not self._readable.poll(max(0.0, deadline - time.monotonic()) * 1000):
                return False
            self._receive()
        return True

    def reply_to(self, number: int) -> Reply:
        while number not in self._replies:
            self._receive()
        return self._replies.pop(number).checked()

    def _receive(self) -> None:
        number, *reply = self._messages.receive()
        self._replies[number] = Reply(*reply)


class _LocalCall(NamedTuple):
    caller: LocalCaller
    number: int

    def wait(self, seconds: float) -> bool:
        return self.caller.wait_for(self.number, seconds)

    def reply(self) -> Reply:
        return self.caller.reply_to(self.number)
