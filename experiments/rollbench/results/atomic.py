"""Replaces a file so that a reader, or a crash, finds the old content or the new."""

import os
import uuid
from pathlib import Path


def write_bytes(path: Path, content: bytes) -> Path:
    if path.exists() and not path.is_file():
        path.write_bytes(content)  # a rename would destroy a pipe or /dev/null
        return path
    target = path.resolve()  # keeps a symbolic link a link
    target.parent.mkdir(parents=True, exist_ok=True)
    # Not mkstemp: its files ignore the umask, and results are meant to be shared.
    temporary = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with temporary.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)
    return path


def clear_unfinished(folder: Path) -> None:
    """Removes what `write_bytes` leaves when it is killed. Nobody else may be writing there."""
    for file in folder.glob(f".{'[0-9a-f]' * 32}.tmp"):
        file.unlink(missing_ok=True)
