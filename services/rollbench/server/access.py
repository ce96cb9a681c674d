"""Reads tokens and certificates, and checks addresses, for both the service and its client."""

import ipaddress
import os
import re
import socket
from pathlib import Path
from urllib.parse import urlsplit

from rollbench.core.errors import BadInput

TOKEN_VARIABLE = "ROLLBENCH_TOKEN"
SHORTEST_TOKEN = 16
FOREIGN_HOST = "This server accepts only the host names localhost and 127.0.0.1. Use one of them."

_LARGEST_FILE = 2**20


def read_token(file: Path | None) -> str | None:
    """Return the access token from `file`, or else from ROLLBENCH_TOKEN, or else None.

    There is no flag for the token itself, because `ps` would show it to other users.
    """
    if file:
        source, token = str(file), read_file(file, "--token-file").decode(errors="replace")
    elif token := os.environ.get(TOKEN_VARIABLE, ""):
        source = TOKEN_VARIABLE
    else:
        return None
    if not re.fullmatch(rf"[!-~]{{{SHORTEST_TOKEN},1024}}", token := token.strip()):
        raise BadInput(
            f"the token in {source} must be {SHORTEST_TOKEN} to 1024 ASCII characters without "
            "spaces. Make one with: openssl rand -hex 32"
        )
    return token


def read_file(file: Path, option: str) -> bytes:
    """Return up to 1 MiB of a file. `option` is the flag to name if the file cannot be read."""
    try:
        with file.open("rb") as stream:
            return stream.read(_LARGEST_FILE)
    except OSError as error:
        raise BadInput(f"cannot read {option} {file}: {error.strerror}") from None


def is_loopback(host: str) -> bool:
    """Return whether `host` is "localhost" or a loopback IP address.

    Other host names are not resolved, because their addresses can change.
    """
    try:
        return host == "localhost" or ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return False


def admits_host(listening_on: str, host_header: str) -> bool:
    """Return whether an HTTP server on this address should accept a request's `Host` header.

    A server on loopback accepts only loopback names. That prevents DNS rebinding, in which a site
    points its own name at 127.0.0.1 and has a browser read the runs. A server on another address
    accepts any name, because it cannot know the names that clients use, such as `service` in
    Compose.
    """
    try:
        named = urlsplit(f"//{host_header}").hostname or ""
    except ValueError:
        named = ""
    return is_loopback(named) or not is_loopback(listening_on)


def check_guarded(option: str, host: str, token: str | None) -> None:
    """Raise `BadInput` if a server would listen beyond loopback without a token."""
    if not token and not is_loopback(host):
        raise BadInput(
            f"{option} {host} can be reached from other machines, so it needs a token: "
            f"give --token-file or set {TOKEN_VARIABLE}"
        )


def bind_failure(host: str, port: int) -> str | None:
    """Return the system's reason why a TCP port cannot be bound, or None if it can.

    The errors of gRPC and cheroot have no field with that reason, so this tries a plain socket.
    """
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        with socket.socket(family) as trial:
            trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            if family == socket.AF_INET6:
                trial.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 1)
            trial.bind((host, port))
    except OSError as error:
        return error.strerror or str(error)
    except TypeError as error:  # The host name cannot be encoded.
        return str(error)
    return None


def joined(host: str, port: int) -> str:
    """Return HOST:PORT, with brackets around an IPv6 address."""
    host = host.strip("[]")
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
