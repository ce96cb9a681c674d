"""Keeps a result in its folder while it is measured, and writes its page at the end."""

import fcntl
import logging
import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from rollbench.core.errors import BadInput, RunFailed
from rollbench.report import html
from rollbench.results import store

log = logging.getLogger("rollbench")

Folder = str | os.PathLike[str] | None


class Recording:
    """Making one raises `BadInput` for a folder that cannot be used. With None, nothing is kept."""

    def __init__(self, out: Folder, resume: bool = False) -> None:
        self._out = None if out is None else Path(out)
        self.earlier = resumable(self._out) if resume else None
        if self._out:
            _prepare(self._out, resume)

    @contextmanager
    def keeping(self, result: store.Stored) -> Iterator[None]:
        """However the block ends, the result is saved with a status that says how."""
        with _locked(self._out):
            self.save(result)
            try:
                yield
                result.status = "complete"
            except Exception as error:
                result.status, result.error = "failed", str(error)
                raise
            except BaseException:
                result.status = "interrupted"
                raise
            finally:
                self.save(result)
                if self._out:
                    with writing(self._out):
                        store.write_text(self._out / "report.html", html.render(result))
                    log.info("Saved %s and report.html", self._out / store.FILE_NAME)

    def save(self, result: store.Stored) -> None:
        if self._out:
            with writing(self._out):
                store.save(result, self._out)


def resumable(out: Path | None) -> store.Stored | None:
    """What --resume goes on from. In a folder without a result, it starts afresh."""
    if out is None:
        raise BadInput("--resume needs --out, the folder of the run to go on with")
    return store.load(out) if (out / store.FILE_NAME).exists() else None


@contextmanager
def writing(out: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RunFailed(f"cannot write to {out}: {error.strerror}") from None


@contextmanager
def _locked(out: Path | None) -> Iterator[None]:
    """Keeps a second run, such as a --resume of one that is still going, out of the folder."""
    with ExitStack() as stack:
        if out:
            descriptor = os.open(out, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise BadInput(f"another run is writing to {out}") from None
            except OSError:
                log.debug("%s is on a file system without locks", out)
        yield


def _prepare(out: Path, resume: bool) -> None:
    try:
        if not resume and (out / store.FILE_NAME).exists():
            raise BadInput(
                f"{out / store.FILE_NAME} exists: choose another --out, "
                "or go on with a sweep or a training run by --resume"
            )
        out.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=out).close()
    except OSError as error:
        raise BadInput(f"cannot write to --out {out}: {error.strerror}") from None
