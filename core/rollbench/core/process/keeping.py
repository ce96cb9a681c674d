"""Runs a command under a keeper, so that no process that the command starts can outlive it.

A keeper is a small supervisor process between an owner, such as the service, and a command:

    owner ── pipe to the keeper's standard input ──► keeper ──► command ──► its descendants

The owner stops the command by writing to the pipe or closing it. The pipe also closes if the owner
is killed, so the command is stopped then too. The command cannot watch the pipe itself, because
it may be stuck in native code. `KeptCommand` needs Linux.
"""

import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

import psutil

from rollbench.core.linux.processes import adopt_orphans, die_with_parent
from rollbench.core.process.killing import kill_trees

_POLL_SECONDS = 0.05


def module_command(module: str, *arguments: object) -> list[str]:
    """Return the command line that runs one of rollbench's modules in a new interpreter."""
    # With -P, a file in the working folder cannot shadow a module that rollbench imports.
    return [sys.executable, "-P", "-m", module, *map(str, arguments)]


def start_keeper(module: str, *arguments: object, **options: Any) -> subprocess.Popen[bytes]:
    """Start a keeper process that runs `module`. The keyword options are passed to `Popen`.

    The keeper gets its own session, so that a Ctrl-C in the terminal reaches only the owner.
    """
    command = module_command(module, *arguments)
    return subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True, **options)


class KeptCommand:
    """A command that this process starts and supervises as its keeper.

    Use this class only in a process that `start_keeper` started. It changes the process's signal
    handlers, and it reaps and kills all of the process's children.
    """

    def __init__(
        self,
        words: Sequence[str],
        prepare: Callable[[], None],
        *,
        own_session: bool = False,
        **options: Any,
    ) -> None:
        """Start the command. Other keyword options are passed to `Popen`.

        `prepare` runs in the child process just before the command does. If `own_session` is true,
        the command gets a new session, and a request to stop signals its whole process group.
        """

        def before_exec() -> None:
            prepare()
            die_with_parent()

        # A descendant whose parent exits, such as a daemon, becomes our child instead of init's.
        adopt_orphans()
        # An init system or a scheduler may signal every process of a job. The keeper must survive
        # that to clean up. SIG_IGN would be inherited by the command, and a handler is not.
        for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
            signal.signal(number, lambda number, frame: None)
        self._send_signal = os.killpg if own_session else os.kill
        self._process = subprocess.Popen(
            words,
            stdin=subprocess.DEVNULL,
            start_new_session=own_session,
            preexec_fn=before_exec,
            **options,
        )

    def supervise(
        self, grace_seconds: float, on_poll: Callable[[], None], wake_on: Sequence[int] = ()
    ) -> int:
        """Wait for the command to end, kill all that it left running, and return its return code.

        When the owner asks for a stop, the command gets SIGTERM, and SIGKILL `grace_seconds` later.
        `on_poll` is called 20 times a second, and whenever a descriptor in `wake_on` is readable.
        """
        pid, owner = self._process.pid, sys.stdin.fileno()
        deadline: float | None = None
        try:
            while (status := self._reap()) is None:
                watched = [*wake_on, owner] if deadline is None else wake_on
                if owner in select.select(watched, [], [], _POLL_SECONDS)[0]:
                    self._send_signal(pid, signal.SIGTERM)
                    deadline = time.monotonic() + grace_seconds
                if deadline is not None and time.monotonic() > deadline:
                    os.kill(pid, signal.SIGKILL)
                on_poll()
            return status
        finally:
            _kill_descendants()

    def _reap(self) -> int | None:
        """Reap the children that have exited. Return the command's return code if it is one."""
        while (exited := os.waitpid(-1, os.WNOHANG))[0]:
            if exited[0] == self._process.pid:
                return os.waitstatus_to_exitcode(exited[1])
        return None


def _kill_descendants() -> None:
    """Kill and reap every descendant of this process, however long that takes."""
    while children := psutil.Process().children():
        kill_trees(psutil.Process().children)
        for child in children:
            os.waitpid(child.pid, 0)
