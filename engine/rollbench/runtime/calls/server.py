"""Serves the calls of other processes of this host, on one thread."""

import resource
import socket
import threading
from contextlib import suppress
from functools import partial

from rollbench.core.linux.sockets import Listener
from rollbench.runtime.calls.requests import Handler, Reply, Request
from rollbench.runtime.calls.shared_memory import SharedMemory
from rollbench.runtime.calls.sockets import MessageSocket


class LocalServer:
    """Passes each call to a handler, while it holds `lock`.

    Hold the same lock to answer a request from another thread.
    """

    def __init__(self, handler: Handler, lock: threading.Lock, memory: SharedMemory) -> None:
        # Every caller costs a socket, and two descriptors for each of its slabs.
        most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
        self._handler, self._lock, self._memory = handler, lock, memory
        self._listener = Listener()
        self.name = self._listener.name
        self._callers: dict[int, MessageSocket] = {}
        self._closing = False
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Stop serving, and disconnect the callers. Call this without the lock."""
        self._closing = True
        with self._lock, suppress(OSError):  # The thread may already have closed the listener.
            self._listener.socket.shutdown(socket.SHUT_RDWR)  # This wakes the thread.
        self._thread.join()

    def _serve(self) -> None:
        try:
            while True:
                for descriptor, _ in self._listener.epoll.poll():
                    if self._closing:
                        return
                    with self._lock:
                        if caller := self._callers.get(descriptor):
                            self._take_call(caller)
                        elif peer := self._listener.accept():
                            self._callers[peer.fileno()] = MessageSocket(peer, self._memory)
        finally:  # If the thread fails, its callers get an error and do not wait for ever.
            with self._lock:
                self._listener.close()
                for caller in self._callers.values():
                    caller.close()

    def _take_call(self, caller: MessageSocket) -> None:
        try:
            number, method, arguments = caller.receive()
        except ConnectionError:
            self._listener.epoll.unregister(caller.socket)
            self._callers.pop(caller.socket.fileno()).close()
        else:
            self._handler(Request(partial(_send_reply, caller, number)), method, arguments)


def _send_reply(caller: MessageSocket, number: int, reply: Reply) -> None:
    if caller.socket.fileno() >= 0:
        with suppress(ConnectionError):  # The supervisor deals with a caller that has died.
            caller.send((number, *reply))
