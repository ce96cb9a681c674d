"""Print a peer's result as the one JSON line that `environment.run` reads."""

import json
import platform
from collections.abc import Iterable, Mapping
from importlib.metadata import version


def emit(result: Mapping[str, object], packages: Iterable[str]) -> None:
    versions = {name: version(name) for name in (*packages, "numpy")}
    versions["python"] = platform.python_version()
    print(json.dumps({**result, "versions": versions}), flush=True)
