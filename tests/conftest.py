"""Tests run side by side, and property tests are seeded and quick."""

import os

from hypothesis import settings

# Ray's workers run at a low priority, so the tests beside them would starve them.
os.environ["RAY_worker_niceness"] = "0"  # noqa: SIM112

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")
