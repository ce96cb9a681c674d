"""Kills process trees, and describes how a process ended."""

import os
import signal
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

import psutil

_TIMEOUT_SECONDS = 5
_POLL_SECONDS = 0.02


def kill_trees(find_roots: Callable[[], Iterable[psutil.Process]]) -> None:
    """Kill the processes that `find_roots` returns, together with all of their descendants.

    A process may start another while it is being killed, so the search is repeated until all are
    dead, for at most five seconds. The caller must still reap those that are its own children.
    """
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    targets: set[psutil.Process] = set()
    while time.monotonic() < deadline:
        for root in find_roots():
            with suppress(psutil.Error, OSError):
                targets |= {root, *root.children(recursive=True)}
        if not (targets := set(filter(_kill_if_alive, targets))):
            return
        time.sleep(_POLL_SECONDS)


def kill_matching(matches: Callable[[psutil.Process], bool]) -> None:
    """Kill every process on this host that `matches` accepts, together with its descendants.

    This finds orphans, which can no longer be reached through their parents. The calling process
    and its ancestors never count as matches.
    """
    spared = {os.getpid(), *(parent.pid for parent in psutil.Process().parents())}

    def find_roots() -> Iterator[psutil.Process]:
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):  # It has exited, or belongs to another user.
                if process.pid not in spared and matches(process):
                    yield process

    kill_trees(find_roots)


def _kill_if_alive(process: psutil.Process) -> bool:
    """Send SIGKILL to a process unless it is already dead, and return whether the signal was sent.

    A zombie counts as alive while it has other threads, because they still hold its ports.
    """
    with suppress(psutil.Error):
        if process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1:
            process.kill()
            return True
    return False


def describe_exit(status: int) -> str:
    """Turn a process's return code into a phrase for a message, such as "exited with status 1".

    A negative code means that a signal ended the process, as in the `subprocess` module.
    """
    if status >= 0:
        return f"exited with status {status}"
    hint = ", as happens when memory runs out" if -status == signal.SIGKILL else ""
    return f"was ended by signal {-status} ({signal.strsignal(-status)}){hint}"
