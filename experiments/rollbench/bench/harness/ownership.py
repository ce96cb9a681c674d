"""Distinguishes the user's source files from those of Python, installed packages and rollbench."""

import sys
from pathlib import Path

from rollbench.core.user_code.loading import is_installed

# If the env comes from one of these packages, only the env's own module counts as the user's.
_FRAMEWORKS = ("gymnasium", "rollbench")


class Ownership:
    """A predicate that says whether a source file is the user's own code.

    Every file outside the installed packages counts, and so does the env's package even if it is
    installed.
    """

    def __init__(self, env_module: str) -> None:
        package = env_module.partition(".")[0]
        module = sys.modules.get(env_module if package in _FRAMEWORKS else package)
        places = getattr(module, "__path__", None) or [getattr(module, "__file__", None)]
        self._yours = [Path(place).resolve() for place in places if place]

    def __call__(self, file: str) -> bool:
        if file == "~" or file.startswith("<"):  # built in, frozen or generated
            return False
        path = Path(file).resolve()
        # Cython's source files are recorded with relative paths, and count as installed.
        installed = is_installed(path) or path.suffix != ".py"
        return any(map(path.is_relative_to, self._yours)) or not installed
