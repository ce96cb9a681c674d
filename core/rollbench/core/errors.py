"""The errors that rollbench raises. Their messages are written for the user."""

import errno
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from types import TracebackType
from typing import Any

from rollbench.core.secrets.messages import hide_message

_MODULES_ABOVE_USER_CODE = ("rollbench.", "contextlib", "importlib")


class RollbenchError(Exception):
    """An error with a message for the user, and fields for the code that handles it.

    The message is the summary followed by the details. Secrets are hidden in the message and in
    every field, because they are printed and stored. The fields survive pickling, so an error from
    a Ray worker or a subprocess arrives with them.
    """

    summary: str
    """One line that says what happened, such as "actor 0 failed:"."""

    details: str
    """The lines below the summary, such as a traceback or a command's output. May be empty."""

    reason: str
    """The most specific line: "ValueError: no licence" of a traceback, or else the summary."""

    missing_file: bool
    """Whether the exception that led to this error was about a file that does not exist."""

    def __init__(self, summary: object = "", details: str = "") -> None:
        super().__init__()
        self._set_message(f"{summary}\n{details}" if details else str(summary))
        self.missing_file = _is_about_missing_file(sys.exception())

    def __setstate__(self, state: dict[str, Any] | None) -> None:
        """Restore the fields, and hide any secrets that only the receiving process knows."""
        super().__setstate__(state)
        self._set_message(str(self))

    def add_prefix(self, prefix: str) -> None:
        """Put context in front of the message, such as "for the agent red, "."""
        self._set_message(f"{prefix}{self}")

    def _set_message(self, text: str) -> None:
        # A summary may quote an error of several lines, so the lines are assigned only here.
        self.args = (message := hide_message(text),)
        self.summary, _, self.details = message.partition("\n")
        self.reason = message.rstrip("\n").rpartition("\n")[2]


class BadInput(RollbenchError, ValueError):
    """The settings, the env or another input cannot work. The command line exits with status 2."""


class PastLagBound(BadInput):
    """One rollout from every actor is more samples than the bound on the policy lag allows."""


class RunFailed(RollbenchError, RuntimeError):
    """A run with valid input failed while it ran. The command line exits with status 1."""


class Crashed(RunFailed):
    """Code, most likely the env's, raised an exception. `details` holds the traceback."""


class Misfit(RunFailed):
    """An env returned something that its API or its spaces do not allow."""

    env: int | None = None  # the index of that env within its actor, if it is known


class Hung(RunFailed):
    """An env did not return before its timeout. `details` holds the stack where it was stuck."""


class OutOfMemory(RunFailed):
    """A tensor simulator's device has too little memory for so many envs."""


class ProcessDied(RunFailed):
    """The learner's or the replay's process died. Running the same job again may succeed."""


class NoRoom(RunFailed):
    """The Ray cluster that the run attached to has too few free resources to start the actors."""


def users_frames(error: BaseException) -> TracebackType | None:
    """Return the error's traceback from the first frame that belongs to the user's code.

    If every frame is rollbench's own, return the whole traceback. An import error or a syntax error
    then gets no traceback, because its message already names the place.
    """
    step = error.__traceback__
    while step and step.tb_frame.f_globals.get("__name__", "").startswith(_MODULES_ABOVE_USER_CODE):
        step = step.tb_next
    return step or (None if isinstance(error, ImportError | SyntaxError) else error.__traceback__)


def users_traceback(error: BaseException) -> str:
    """Format the error as Python would print it, without rollbench's frames above the user's."""
    return "".join(traceback.format_exception(type(error), error, users_frames(error))).rstrip()


@contextmanager
def reporting_crashes(role: str) -> Iterator[None]:
    """Turn any unexpected exception in the block into a `Crashed` that holds its traceback.

    `role` names what was running, such as "actor 0". `BadInput` and `RunFailed` pass unchanged.
    """
    try:
        yield
    except RollbenchError:
        raise
    except (Exception, SystemExit) as error:
        raise Crashed(f"{role} failed:", users_traceback(error)) from error


def _is_about_missing_file(error: BaseException | None) -> bool:
    """Return whether this exception, or one that led to it, reports a file that does not exist."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        if isinstance(error, RollbenchError):
            return error.missing_file
        # C libraries such as MuJoCo raise a generic exception that only quotes the system's error.
        quoted = os.strerror(errno.ENOENT) in "".join(traceback.format_exception_only(error))
        if isinstance(error, FileNotFoundError) or quoted:
            return True
        error = error.__cause__ if error.__suppress_context__ else error.__context__
    return False
