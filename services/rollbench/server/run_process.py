"""The service's handle on one run's processes."""

import fcntl
import os
import signal
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from select import select
from typing import IO

from pydantic import ValidationError

from rollbench.core.process.keeping import module_command, start_keeper
from rollbench.core.process.killing import describe_exit, kill_matching
from rollbench.results.folder import LOG
from rollbench.server.access import TOKEN_VARIABLE
from rollbench.server.events import EVENT, Event, Order

_TICK = 0.2


def claim_machine(lock_file: Path) -> IO[str] | None:
    """The right to run, or None while a killed service's run is still being cleared away."""
    claim = lock_file.open("a")
    try:
        fcntl.flock(claim, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        claim.close()
        return None
    return claim


def _working_folder(env: str) -> Path | None:
    """An env from the env folder runs beside its file, wherever the service was started."""
    file = Path(env.rpartition(":")[0])
    return file.parent if file.is_absolute() else None


class RunProcess:
    """The keeper inherits `claim`, and so holds it for as long as anything of the run lives."""

    def __init__(self, order: Order, claim: IO[str], grace: float) -> None:
        folder = Path(order.folder)
        folder.mkdir(parents=True, exist_ok=True)
        # The order may hold secrets, so it travels in memory, and not in a file or an argument.
        orders = os.memfd_create("order")
        os.pwrite(orders, order.model_dump_json().encode(), 0)
        self._events, sink = os.pipe()
        runner = module_command("rollbench.server.runner", orders, sink)
        arguments = [folder / LOG, grace, f"{orders},{sink}", *runner]
        try:
            self._keeper = start_keeper(
                "rollbench.server.keeper",
                *arguments,
                pass_fds=[orders, sink, claim.fileno()],
                cwd=_working_folder(order.settings["env"]),
                env={name: value for name, value in os.environ.items() if name != TOKEN_VARIABLE},
            )
        except BaseException:
            os.close(self._events)
            raise
        finally:
            os.close(orders)
            os.close(sink)

    def events(self) -> Iterator[Event | None]:
        """Everything that the runner says, with None at least every tick, until it is gone."""
        rest = b""
        while True:
            gone = self._keeper.poll() is not None
            ready, _, _ = select([self._events], [], [], 0 if gone else _TICK)
            content = os.read(self._events, 2**20) if ready else b""
            if not content and (ready or gone):
                return
            *lines, rest = (rest + content).split(b"\n")
            for line in lines:
                with suppress(ValidationError):  # a signal can cut a line short
                    yield EVENT.validate_json(line)
            yield None

    def stop(self) -> None:
        assert self._keeper.stdin is not None
        self._keeper.stdin.close()

    def close(self) -> str:
        """Stop what is left, wait for it, and say how the runner ended."""
        self.stop()
        os.close(self._events)
        status = self._keeper.wait()
        if status < 0:  # The keeper itself was killed, so it could not clean up.
            kill_matching(lambda process: os.getpgid(process.pid) == self._keeper.pid)
        elif 128 < status < 128 + signal.NSIG:  # The keeper reports signal N as 128 + N.
            status = 128 - status
        return describe_exit(status)
