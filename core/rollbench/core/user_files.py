"""Imports a user's Python file by its path."""

import hashlib
import importlib.util
import sys
from pathlib import Path
from types import ModuleType


def import_file(file: Path) -> ModuleType:
    """Runs it once in a process. It may import the files beside it."""
    # Named after the whole path, so that a user's `random.py` or two `env.py`s clash with nothing.
    name = "rollbench_env_" + hashlib.sha256(bytes(file)).hexdigest()[:16]
    if name not in sys.modules:
        if str(file.parent) not in sys.path:
            sys.path.append(str(file.parent))
        spec = importlib.util.spec_from_file_location(name, file)
        assert spec is not None and spec.loader is not None
        sys.modules[name] = module = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
