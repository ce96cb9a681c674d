"""Keeps a result in its folder while it is measured, and writes its page at the end."""

import logging
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rollbench.bench import store
from rollbench.bench.report import html
from rollbench.core.errors import BadInput, RunFailed

log = logging.getLogger("rollbench")

Folder = str | os.PathLike[str] | None


class Recording:
    """Making one raises `BadInput` for a folder that cannot be used. With None, nothing is kept."""

    def __init__(self, out: Folder) -> None:
        self._out = None if out is None else _usable_folder(Path(out))

    @contextmanager
    def keeping(self, result: store.Stored) -> Iterator[None]:
        """However the block ends, the result is saved with a status that says how."""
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


@contextmanager
def writing(out: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RunFailed(f"cannot write to {out}: {error.strerror}") from None


def _usable_folder(out: Path) -> Path:
    try:
        if (out / store.FILE_NAME).exists():
            raise BadInput(f"{out / store.FILE_NAME} exists: move it, or choose another --out")
        out.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=out).close()
    except OSError as error:
        raise BadInput(f"cannot write to --out {out}: {error.strerror}") from None
    return out
