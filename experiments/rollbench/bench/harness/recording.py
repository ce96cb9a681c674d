"""Saves a result to its folder during a run, and writes the HTML report at the end."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from rollbench.config.secret_settings import remember_secrets
from rollbench.core.errors import BadInput, RunFailed
from rollbench.core.secrets.messages import hide_message
from rollbench.report.formats import html
from rollbench.results import store
from rollbench.results.folder import REPORT, RunFolder
from rollbench.results.hiding import without_secrets

log = logging.getLogger("rollbench")

Folder = str | os.PathLike[str] | None

_RESUMABLE = ("sweep", "tune", "train")


class Recording:
    """Saves one run's result to its output folder. If the folder is None, nothing is saved.

    Create a recording before any user code runs, because that code may change the working folder.
    """

    def __init__(self, out: Folder, resume: bool = False) -> None:
        if resume and out is None:
            raise BadInput("--resume needs --out, the folder of the run to continue")
        self._folder = None if out is None else RunFolder(out, resume)
        self._encoded: store.Encoded = {}
        self.earlier = self._folder.earlier if self._folder else None

    @property
    def folder(self) -> Path | None:
        """The absolute path of the output folder, for reading. Use `writing` to write to it."""
        return self._folder.path if self._folder else None

    @contextmanager
    def keeping(self, result: store.Stored) -> Iterator[None]:
        """Lock the output folder for the block, and save the result when the block exits.

        The result's status becomes complete, failed or interrupted. Its secrets are then hidden in
        memory too, so it is safe to print or return.
        """
        folder = self._folder
        remember_secrets(result.config)
        with folder.claimed(result.kind, result.started_at) if folder else nullcontext():
            self.save(result)
            try:
                yield
                result.status = "complete"
            except Exception as error:
                result.status, result.error = "failed", hide_message(str(error))
                raise
            except BaseException:
                result.status = "interrupted"
                if folder and result.kind in _RESUMABLE:
                    log.info("Stopping. --resume with the same --out continues from the last save.")
                raise
            finally:
                try:
                    self._save_with_page(result)
                except KeyboardInterrupt:  # save again, or the stored status would stay "running"
                    self._save_with_page(result)
                    raise

    def _save_with_page(self, result: store.Stored) -> None:
        for name, value in without_secrets(result):
            setattr(result, name, value)
        if self._folder:
            with self.writing() as out:
                store.save(result, out, self._encoded)
                store.write_text(out / REPORT, html.render(result))
            log.info("Saved %s and %s", out / store.FILE_NAME, REPORT)

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """Yield the folder to write files to. Use this only inside a `keeping` block.

        If the run has lost its output folder, for example because it was deleted, a new folder is
        yielded instead, and `RunFailed` is raised after the block.
        """
        assert self._folder is not None
        with self._folder.writing() as out:
            yield out
        if self._folder.lost:
            raise RunFailed(self._folder.lost)

    def save(self, result: store.Stored) -> None:
        if self._folder:
            with self.writing() as out:
                store.save(result, out, self._encoded)
