"""Tells the user's code from Python's, from installed packages' and from ours."""

import site
import sys
import sysconfig
from contextlib import closing
from pathlib import Path

import rollbench
from rollbench.actors.envs.probe import Environment

_FRAMEWORKS = ("gymnasium", "rollbench")  # of these, only the env's own file is the user's


class Ownership:
    """Yours is whatever is not installed, and the env's own package even if it is."""

    def __init__(self, env_module: str) -> None:
        paths = sysconfig.get_paths()
        installed = [paths[name] for name in ("stdlib", "platstdlib", "purelib", "platlib")]
        installed += [*site.getsitepackages(), site.getusersitepackages(), *rollbench.__path__]
        self._theirs = [Path(folder).resolve() for folder in installed]
        package = env_module.partition(".")[0]
        module = sys.modules.get(env_module if package in _FRAMEWORKS else package)
        places = getattr(module, "__path__", None) or [getattr(module, "__file__", None)]
        self._yours = [Path(place).resolve() for place in places if place]

    @classmethod
    def of(cls, environment: Environment) -> "Ownership":
        source = environment.source
        native = environment.vectorization == "native"
        with closing(source.make_native(1) if native else source.make()) as env:
            return cls(type(env.unwrapped).__module__)

    def __call__(self, file: str) -> bool:
        if file == "~" or file.startswith("<"):  # built in, frozen or generated
            return False
        path = Path(file).resolve()
        return any(map(path.is_relative_to, self._yours)) or not (
            any(map(path.is_relative_to, self._theirs))
            or {"site-packages", "dist-packages"} & set(path.parts)
            or path.suffix != ".py"  # Cython names its sources by relative paths
        )
