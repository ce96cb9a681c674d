"""The two ways a run can go wrong. Their messages are written for the user."""


class BadInput(ValueError):
    """The request cannot work as given. The command line exits with 2."""


class RunFailed(RuntimeError):
    """A valid request broke while it ran. The command line exits with 1."""
