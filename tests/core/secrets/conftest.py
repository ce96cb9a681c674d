"""These tests also start each time with no secret remembered."""

from tests.end_to_end.secrets.conftest import forget_secrets  # noqa: F401
