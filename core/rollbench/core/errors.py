"""The ways in which a run can go wrong. Their messages are written for the user."""


class BadInput(ValueError):
    """The request cannot work as given. The command line exits with 2."""


class RunFailed(RuntimeError):
    """A valid request broke while it ran. The command line exits with 1."""


class Crashed(RunFailed):
    """Code raised an exception, most likely the env's. The message holds its traceback."""


class ProcessDied(RunFailed):
    """The learner's or the replay's process went away. Another try may well work."""


class NoRoom(RunFailed):
    """An attached cluster cannot place the actors."""
