"""Tells the user's code from Python's, from installed packages' and from ours."""

import sys
from pathlib import Path

from rollbench.core.user_code.loading import is_installed

_FRAMEWORKS = ("gymnasium", "rollbench")  # of these, only the env's own file is the user's


class Ownership:
    """Yours is whatever is not installed, and the env's own package even if it is."""

    def __init__(self, env_module: str) -> None:
        package = env_module.partition(".")[0]
        module = sys.modules.get(env_module if package in _FRAMEWORKS else package)
        places = getattr(module, "__path__", None) or [getattr(module, "__file__", None)]
        self._yours = [Path(place).resolve() for place in places if place]

    def __call__(self, file: str) -> bool:
        if file == "~" or file.startswith("<"):  # built in, frozen or generated
            return False
        path = Path(file).resolve()
        ours = is_installed(path) or path.suffix != ".py"  # Cython's sources have relative paths
        return any(map(path.is_relative_to, self._yours)) or not ours
