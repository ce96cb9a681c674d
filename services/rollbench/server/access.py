"""Tokens, certificates and addresses, for both ends of a connection."""

import ipaddress
import os
import re
from pathlib import Path
from urllib.parse import urlsplit

from rollbench.core.errors import BadInput

TOKEN_VARIABLE = "ROLLBENCH_TOKEN"
SHORTEST_TOKEN = 16
FOREIGN_HOST = "Open this page as localhost or 127.0.0.1."

_LARGEST_FILE = 2**20


def read_token(file: Path | None) -> str | None:
    """From `file`, or else the environment. Never from a flag, which `ps` would show."""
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
    try:
        with file.open("rb") as stream:
            return stream.read(_LARGEST_FILE)
    except OSError as error:
        raise BadInput(f"cannot read {option} {file}: {error.strerror}") from None


def is_loopback(host: str) -> bool:
    """No other name is trusted: what it resolves to can change."""
    try:
        return host == "localhost" or ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return False


def admits_host(listening_on: str, host_header: str) -> bool:
    """Whether an HTTP server at this address answers a request with this `Host` header.

    On loopback the header must name loopback. Otherwise any site could point its own name at
    127.0.0.1, and have a browser read the runs. At another address, clients use names that the
    service cannot know, such as `service` in Compose.
    """
    try:
        named = urlsplit(f"//{host_header}").hostname or ""
    except ValueError:
        named = ""
    return is_loopback(named) or not is_loopback(listening_on)


def check_guarded(option: str, host: str, token: str | None) -> None:
    if not token and not is_loopback(host):
        raise BadInput(
            f"{option} {host} can be reached from other machines, so it needs a token: "
            f"give --token-file or set {TOKEN_VARIABLE}"
        )


def joined(host: str, port: int) -> str:
    host = host.strip("[]")
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
