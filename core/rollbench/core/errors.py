"""The ways in which a run can go wrong. Their messages are written for the user."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from types import TracebackType

from rollbench.core.secrets.messages import hide_message

_NOT_THEIRS = ("rollbench.", "contextlib", "importlib")


class _Explained(Exception):
    """An error whose message has its secrets hidden, since it will be printed and stored."""

    def __init__(self, message: object = "") -> None:
        super().__init__(hide_message(str(message)))


class BadInput(_Explained, ValueError):
    """The request cannot work as given. The command line exits with 2."""


class RunFailed(_Explained, RuntimeError):
    """A valid request broke while it ran. The command line exits with 1."""


class Crashed(RunFailed):
    """Code raised an exception, most likely the env's. The message holds its traceback."""


class Misfit(RunFailed):
    """An env returned something that its API or its spaces do not allow."""

    env: int | None = None  # which of the actor's copies, where that is known


class Hung(RunFailed):
    """An env did not return in time. The message holds where it stuck."""


class ProcessDied(RunFailed):
    """The learner's or the replay's process went away. Another try may well work."""


class NoRoom(RunFailed):
    """An attached cluster cannot place the actors."""


def users_frames(error: BaseException) -> TracebackType | None:
    """The traceback from the first frame that is not ours, or all of it if there is none."""
    step = error.__traceback__
    while step and step.tb_frame.f_globals.get("__name__", "").startswith(_NOT_THEIRS):
        step = step.tb_next
    return step or (None if isinstance(error, ImportError | SyntaxError) else error.__traceback__)


def users_traceback(error: BaseException) -> str:
    return "".join(traceback.format_exception(type(error), error, users_frames(error))).rstrip()


@contextmanager
def reporting_crashes(role: str) -> Iterator[None]:
    """Turn any error, most likely the env's, into a `Crashed` that holds its traceback."""
    try:
        yield
    except (BadInput, RunFailed):
        raise
    except (Exception, SystemExit) as error:
        raise Crashed(f"{role} failed:\n{users_traceback(error)}") from error
