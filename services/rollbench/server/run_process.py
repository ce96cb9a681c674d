"""The service's handle on one run's processes."""

import fcntl
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from select import select
from typing import IO

from pydantic import ValidationError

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
        python = [sys.executable, "-P", "-m"]  # -P: the working folder shadows none of our modules
        passed = f"{orders},{sink}"
        keeper = [*python, "rollbench.server.keeper", str(folder / LOG), str(grace), passed]
        runner = [*python, "rollbench.server.runner", str(orders), str(sink)]
        try:
            self._keeper = subprocess.Popen(
                keeper + runner,
                stdin=subprocess.PIPE,
                pass_fds=[orders, sink, claim.fileno()],
                cwd=_working_folder(order.settings["env"]),
                start_new_session=True,  # a terminal's Ctrl-C is for the service to act on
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
        if status < 0:  # the keeper itself was killed, and could not clear up
            with suppress(ProcessLookupError):
                os.killpg(self._keeper.pid, signal.SIGKILL)
        number = -status if status < 0 else status - 128
        if 0 < number < signal.NSIG:
            hint = ", as happens when memory runs out" if number == signal.SIGKILL else ""
            return f"was ended by signal {number} ({signal.strsignal(number)}){hint}"
        return f"exited with status {status}"
