import pytest


@pytest.fixture
def top(tmp_path, monkeypatch):
    """An empty working folder for a project."""
    (folder := tmp_path / "my repo").mkdir()
    monkeypatch.chdir(folder)
    return folder
