"""Hides known secrets in everything that an env, its C code and its child processes print.

The output is piped through a filter process that runs this module. A filter thread could deadlock:
C code that prints a lot while it holds the GIL would fill the pipe, and the thread could not read.
"""

import ctypes
import json
import os
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from rollbench.core.secrets.messages import hide_values, remembered

_BYTES = "latin-1"  # This encoding maps each byte to one character, so any output survives.
_DRAIN_SECONDS = 2.0  # The wait is bounded, because a daemon of the env may keep the pipe open.


@contextmanager
def filtered_output() -> Iterator[None]:
    """Hide secrets in this process's standard output and standard error within a `with` block.

    Both streams then appear on standard error. If no secrets are known, nothing is redirected.
    """
    if not (values := remembered()):
        yield
        return
    # The filter has its own session, so that it survives Ctrl-C and prints the run's last output.
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        start_new_session=True,
    )
    assert process.stdin is not None
    originals = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    with process.stdin as pipe:
        as_bytes = [each.encode(errors="replace").decode(_BYTES) for each in values]
        pipe.write(json.dumps(as_bytes).encode() + b"\n")
        for descriptor in originals:
            os.dup2(pipe.fileno(), descriptor)
    try:
        yield
    finally:
        for stream in (sys.stdout, sys.stderr):
            with suppress(OSError):
                stream.flush()
        ctypes.CDLL(None).fflush(None)
        for descriptor, original in originals.items():
            os.dup2(original, descriptor)
            os.close(original)
        with suppress(subprocess.TimeoutExpired):
            process.wait(_DRAIN_SECONDS)


def filtered(pieces: Iterable[str], values: list[str]) -> Iterator[str]:
    """Yield the pieces of a text stream with each of `values` replaced by ***.

    A secret may be split between two pieces. So if a piece ends with the first characters of a
    secret, those characters are held back until the next piece arrives.
    """
    waiting = ""
    for piece in pieces:
        text = hide_values(waiting + piece, values)
        cut = min(_start_of_part(text, value) for value in values)
        waiting = text[cut:]
        yield text[:cut]
    yield waiting


def _start_of_part(text: str, value: str) -> int:
    """Return the offset of a prefix of `value` that ends `text`, or `len(text)` if none does."""
    start = text.find(value[0], max(0, len(text) - len(value) + 1))
    while start >= 0 and not value.startswith(text[start:]):
        start = text.find(value[0], start + 1)
    return len(text) if start < 0 else start


def _main() -> None:
    with open(0, "rb") as source:
        values = json.loads(source.readline())
        for text in filtered((each.decode(_BYTES) for each in iter(source.read1, b"")), values):
            with suppress(OSError):  # If the terminal has closed, the run goes on without output.
                sys.stderr.buffer.write(text.encode(_BYTES))
                sys.stderr.buffer.flush()


if __name__ == "__main__":
    _main()
