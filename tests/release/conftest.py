"""Every test here runs once for each frozen release."""

import shutil
from pathlib import Path

import pytest

RELEASES = sorted(file.parent for file in Path(__file__).parent.glob("*/surface.json"))
assert RELEASES, "no frozen release was found"


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request, tmp_path, monkeypatch):
    """A copy of the release's files, which is also the working folder."""
    copy = shutil.copytree(request.param, tmp_path / "release")
    monkeypatch.chdir(copy)
    return copy
