import pytest

from rollbench.core.secrets import messages
from tests.end_to_end.secrets import vault


@pytest.fixture(autouse=True)
def forget_secrets(monkeypatch):
    """Each test starts as a new process does, so it cannot lean on what another one remembered."""
    monkeypatch.setattr(messages, "_remembered", set())


@pytest.fixture
def here(tmp_path, monkeypatch):
    """A working folder, and the variable that the planted arguments refer to."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GREETING", vault.FROM_VARIABLE)
    return tmp_path
