"""Writes files atomically, so that neither a reader nor a crash ever meets a half-written file."""

import os
import uuid
from pathlib import Path


def write_bytes(path: Path, content: bytes) -> Path:
    """Write to a temporary file and rename it to `path`. Missing folders are created."""
    if path.exists() and not path.is_file():
        path.write_bytes(content)  # A rename would replace a pipe or /dev/null with a file.
        return path
    target = path.resolve()  # Replace the target of a symlink, and not the link itself.
    target.parent.mkdir(parents=True, exist_ok=True)
    # tempfile.mkstemp would make the file private, and results are meant to be shared.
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
    """Remove the temporary files that a killed `write_bytes` left in the folder.

    The caller must make sure that no other process is writing there.
    """
    for file in folder.glob(f".{'[0-9a-f]' * 32}.tmp"):
        file.unlink(missing_ok=True)
