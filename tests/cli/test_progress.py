"""A command that logs nothing for long still shows that it is at work."""

import time

from rollbench.cli import progress


def test_a_long_step_is_shown_again_with_its_duration(monkeypatch, capsys):
    monkeypatch.setattr(progress, "_LONGEST_SILENCE", 0)
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    printed, deadline = "", time.monotonic() + 30
    with progress.shown() as log:
        log.info("Starting Ray")
        while printed.count("\n") < 2 and time.monotonic() < deadline:
            time.sleep(0.05)
            printed += capsys.readouterr().err
    assert printed.startswith("Starting Ray\nStill working, ") and "after: Starting Ray" in printed
