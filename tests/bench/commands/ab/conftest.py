import pytest


@pytest.fixture
def top(tmp_path, monkeypatch):
    """Create an empty folder for a project, and make it the working folder."""
    (folder := tmp_path / "my repo").mkdir()
    monkeypatch.chdir(folder)
    return folder
