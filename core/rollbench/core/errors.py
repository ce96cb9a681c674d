"""The ways in which a run can go wrong. Their messages are written for the user."""

from types import TracebackType


class BadInput(ValueError):
    """The request cannot work as given. The command line exits with 2."""


class RunFailed(RuntimeError):
    """A valid request broke while it ran. The command line exits with 1."""


class Crashed(RunFailed):
    """Code raised an exception, most likely the env's. The message holds its traceback."""


class Hung(RunFailed):
    """An env did not return in time. The message holds where it stuck."""


class ProcessDied(RunFailed):
    """The learner's or the replay's process went away. Another try may well work."""


class NoRoom(RunFailed):
    """An attached cluster cannot place the actors."""


def users_frames(error: BaseException) -> TracebackType | None:
    """The traceback from the first frame that is not ours, or all of it if there is none."""
    step = error.__traceback__
    while step and step.tb_frame.f_globals.get("__name__", "").startswith("rollbench."):
        step = step.tb_next
    return step or error.__traceback__
