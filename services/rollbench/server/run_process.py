"""Starts the processes of one service run, reads the run's events, and stops it."""

import fcntl
import os
import signal
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from select import select
from typing import IO

from pydantic import ValidationError

from rollbench.core.linux.sockets import anonymous_file
from rollbench.core.process.keeping import module_command, start_keeper
from rollbench.core.process.killing import describe_exit, kill_matching
from rollbench.results.folder import LOG
from rollbench.server.access import TOKEN_VARIABLE
from rollbench.server.events import EVENT, RunEvent, RunOrder

_POLL_SECONDS = 0.2


def claim_machine(lock_file: Path) -> IO[str] | None:
    """Take the file lock that allows one run at a time, and return the open lock file.

    Returns None if the lock is held, as it is while the run of a killed service is shutting down.
    """
    claim = lock_file.open("a")
    try:
        fcntl.flock(claim, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        claim.close()
        return None
    return claim


def _working_folder(env: str) -> Path | None:
    """Return the working folder for a run: the folder of the env's file, if the env has one.

    Relative paths in the env then work wherever the service was started.
    """
    file = Path(env.rpartition(":")[0])
    return file.parent if file.is_absolute() else None


class RunProcess:
    """The service's handle on one run, which consists of a runner process under a keeper process.

    The keeper inherits the lock file `claim`, so the lock is held until the run's last process has
    exited, even if the service dies.
    """

    def __init__(self, order: RunOrder, claim: IO[str], grace: float) -> None:
        folder = Path(order.folder)
        folder.mkdir(parents=True, exist_ok=True)
        # The run's settings may hold secrets, so they go through memory, not the disk or argv.
        order_file = anonymous_file("order")
        os.pwrite(order_file, order.model_dump_json().encode(), 0)
        self._events, sink = os.pipe()
        runner = module_command("rollbench.server.runner", order_file, sink)
        arguments = [folder / LOG, grace, f"{order_file},{sink}", *runner]
        try:
            self._keeper = start_keeper(
                "rollbench.server.keeper",
                *arguments,
                pass_fds=[order_file, sink, claim.fileno()],
                cwd=_working_folder(order.settings["env"]),
                env={name: value for name, value in os.environ.items() if name != TOKEN_VARIABLE},
            )
        except BaseException:
            os.close(self._events)
            raise
        finally:
            os.close(order_file)
            os.close(sink)

    def events(self) -> Iterator[RunEvent | None]:
        """Yield the runner's events until it exits.

        None is also yielded at least five times a second, so that the caller can check timeouts.
        """
        unfinished_line = b""
        while True:
            gone = self._keeper.poll() is not None
            ready, _, _ = select([self._events], [], [], 0 if gone else _POLL_SECONDS)
            content = os.read(self._events, 2**20) if ready else b""
            if not content and (ready or gone):
                return
            *lines, unfinished_line = (unfinished_line + content).split(b"\n")
            for line in lines:
                with suppress(ValidationError):  # A signal can cut a line short.
                    yield EVENT.validate_json(line)
            yield None

    def stop(self) -> None:
        """Ask the keeper to stop the run, without waiting for it."""
        assert self._keeper.stdin is not None
        self._keeper.stdin.close()

    def close(self) -> str:
        """Stop the run, wait for its processes, and return a phrase that says how it ended."""
        self.stop()
        os.close(self._events)
        status = self._keeper.wait()
        if status < 0:  # The keeper itself was killed, so it could not clean up.
            kill_matching(lambda process: os.getpgid(process.pid) == self._keeper.pid)
        elif 128 < status < 128 + signal.NSIG:  # The keeper reports signal N as 128 + N.
            status = 128 - status
        return describe_exit(status)
