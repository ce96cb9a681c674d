"""Hides the remembered secrets in all that an env, its C code and its child processes print.

The output passes through this module, run as a process of its own. A thread would not do: C code
that prints much while it holds the GIL would fill the pipe, and wait for ever.
"""

import ctypes
import json
import os
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from rollbench.core.secrets.messages import hide_values, remembered

_BYTES = "latin-1"  # one character for each byte, so that any output passes unchanged
_DRAIN_SECONDS = 2.0  # a daemon that the env left behind may keep the pipe open


@contextmanager
def filtered_output() -> Iterator[None]:
    """Send descriptors 1 and 2 through the filter to standard error, if there are any secrets."""
    if not (values := remembered()):
        yield
        return
    # In a session of its own it outlasts Ctrl-C, and passes on the run's last words.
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
    """Hide `values` in a stream. An ending that may be the start of one waits for the rest."""
    waiting = ""
    for piece in pieces:
        text = hide_values(waiting + piece, values)
        cut = min(_start_of_part(text, value) for value in values)
        waiting = text[cut:]
        yield text[:cut]
    yield waiting


def _start_of_part(text: str, value: str) -> int:
    """Where `text` ends with the beginning of `value`, or else the length of `text`."""
    start = text.find(value[0], max(0, len(text) - len(value) + 1))
    while start >= 0 and not value.startswith(text[start:]):
        start = text.find(value[0], start + 1)
    return len(text) if start < 0 else start


def _main() -> None:
    with open(0, "rb") as source:
        values = json.loads(source.readline())
        for text in filtered((each.decode(_BYTES) for each in iter(source.read1, b"")), values):
            with suppress(OSError):  # a closed terminal costs the output, and not the run
                sys.stderr.buffer.write(text.encode(_BYTES))
                sys.stderr.buffer.flush()


if __name__ == "__main__":
    _main()
