"""Sets the environment variables that Ray reads only once, when it is first imported.

These variables have no effect if the user's script imported Ray first, so `connection.py` must not
rely on them to keep a local run local.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager

# rollbench explains these failures itself. Ray would add a page about each on standard output.
_REDUNDANT_NOTICES = (
    "A worker died or was killed",
    "has been marked dead",
    "Raylet is terminated",
    "worker processes have been started on node",
)

_SWITCHES = {
    # Ray's native handler prints a C++ stack trace at SIGTERM.
    "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1",
    # Under `uv run`, Ray would upload the working folder and reinstall packages for every worker.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_DEDUP_LOGS_SKIP_REGEX": "|".join(_REDUNDANT_NOTICES),
}


@contextmanager
def import_switches() -> Iterator[None]:
    """Set the variables for the duration of the block, except those that the user has set."""
    added = _SWITCHES.keys() - os.environ.keys()
    os.environ.update({name: _SWITCHES[name] for name in added})
    try:
        yield
    finally:
        for name in added:
            del os.environ[name]
