"""Every test here runs once for each frozen release."""

import shutil

import pytest

from tests.release.stored import RELEASES


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def frozen(request):
    return request.param


@pytest.fixture
def release(frozen, tmp_path, monkeypatch):
    """A copy of the release's files, which is also the working folder."""
    copy = shutil.copytree(frozen, tmp_path / "release")
    monkeypatch.chdir(copy)
    return copy
