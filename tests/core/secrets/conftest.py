"""Makes each test in this folder start with no secrets remembered."""

from tests.end_to_end.secrets.conftest import forget_secrets  # noqa: F401
