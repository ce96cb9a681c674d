"""Packet sockets and anonymous files, which pass messages and memory within one host.

None of this works on another system, so callers must check `IS_LINUX` first.
"""

import ctypes
import os
import secrets
import select
import socket
import struct
from typing import Any

_CLOSE_ON_EXEC = 1
_CREDENTIALS = struct.Struct("iII")  # the peer's process, user and group
_DESCRIPTOR_SPACE = socket.CMSG_SPACE(253 * 4)  # Linux passes up to 253 descriptors at once.


class Listener:
    """A socket that accepts our own user's processes, and waits for any of them to send."""

    def __init__(self) -> None:
        self.name = f"\0rollbench-{secrets.token_hex(16)}"
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.socket.bind(self.name)
        self.socket.listen(socket.SOMAXCONN)
        self.epoll = select.epoll()
        self.epoll.register(self.socket, select.EPOLLIN)

    def accept(self) -> socket.socket | None:
        """Accept a connection and watch it, unless it is another user's, who can reach the name."""
        peer, _ = self.socket.accept()
        credentials = peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
        if _CREDENTIALS.unpack(credentials)[1] != os.getuid():
            peer.close()
            return None
        self.epoll.register(peer, select.EPOLLIN)
        return peer

    def close(self) -> None:
        self.socket.close()
        self.epoll.close()


def connect(name: str) -> socket.socket:
    """Connect to the `Listener` of this name."""
    connection = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    connection.settimeout(None)  # An env may have set a default timeout for all sockets.
    try:
        connection.connect(name)
    except OSError:
        connection.close()
        raise
    return connection


def receive_packet(connection: socket.socket, most_bytes: int) -> tuple[bytes, list[Any], int, Any]:
    """Do what `recvmsg` does, with room for descriptors, which no child process will inherit."""
    return connection.recvmsg(most_bytes, _DESCRIPTOR_SPACE, socket.MSG_CMSG_CLOEXEC)


def anonymous_file(name: str) -> int:
    """Return the descriptor of a new file that exists only in memory."""
    # This calls the C library, because conda's builds of Python lack `os.memfd_create`.
    descriptor: int = ctypes.CDLL(None, use_errno=True).memfd_create(name.encode(), _CLOSE_ON_EXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor
