import pytest

from rollbench.core.secrets import messages
from tests.end_to_end.secrets import vault


@pytest.fixture(autouse=True)
def forget_secrets(monkeypatch):
    """Forget all secrets, so that no test depends on those that an earlier test remembered."""
    monkeypatch.setattr(messages, "_remembered", set())


@pytest.fixture
def here(tmp_path, monkeypatch):
    """Move to a temporary folder, and set the environment variable that the test arguments use."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GREETING", vault.FROM_VARIABLE)
    return tmp_path
