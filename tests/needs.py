"""Checks for what a test needs from the machine.

If it is missing, the test skips, or fails in CI.
"""

import os
import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest

TOOLS = Path(__file__).parent.parent / ".tools" / "bin"


def missing(reason):
    if os.environ.get("CI", "").lower() == "true":
        pytest.fail(reason)
    pytest.skip(reason, allow_module_level=True)


def program(name):
    path = os.pathsep.join([str(TOOLS), os.environ.get("PATH", ""), "/usr/sbin", "/sbin"])
    return shutil.which(name, path=path) or missing(f"needs {name}; .ci/install-tools installs it")


def root():
    if os.geteuid() != 0:
        missing("needs root")


def module(name):
    if find_spec(name) is None:
        missing(f"needs {name}")
