"""The command when its output cannot be written, or its terminal goes away."""

import os
import pty
import signal
import subprocess
import sys

import pytest

from rollbench.results import store
from tests import fakes

ROLLBENCH = [sys.executable, "-m", "rollbench.cli"]
# The real `main` and `Recording`, around a run that says how it is doing until it is stopped.
ENDLESS = """
import itertools, sys, time
from rollbench.bench.harness.recording import Recording
from rollbench.cli import main, progress
from tests import fakes

def endless():
    with progress.shown() as log, Recording(out).keeping(fakes.train()):
        for step in itertools.count():
            log.info("step %d", step)
            time.sleep(0.01)

out = sys.argv.pop()
main.cli.get_command = lambda *_: main.click.Command("train", callback=endless)
main.main()
"""


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("compare . . --markdown >/dev/full", "No space left on device"),
        ("report .", "Broken pipe"),
        ("--version >&-", "Bad file descriptor"),
    ],
)
def test_a_failed_write_gives_a_message_and_a_status_of_its_own(command, reason, tmp_path):
    store.save(fakes.full_sweep(), tmp_path)
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as unread:
        line = ["sh", "-c", f'exec "$@" {command}', "-", *ROLLBENCH]
        done = subprocess.run(line, cwd=tmp_path, stdout=unread, stderr=subprocess.PIPE, text=True)
    assert done.stderr == f"Error: cannot write to standard output: {reason}\n"
    assert done.returncode == 74


def test_a_run_whose_terminal_closes_saves_itself_as_interrupted(tmp_path):
    terminal, output = pty.openpty()
    command = ["env", "--default-signal=HUP", sys.executable, "-c", ENDLESS, "train", tmp_path]
    with subprocess.Popen(command, stdout=output, stderr=output) as process:
        os.close(output)
        try:
            assert b"step" in os.read(terminal, 1000)
            os.close(terminal)
            process.send_signal(signal.SIGHUP)
            assert process.wait(60) == 130
        finally:
            process.kill()
    assert store.load(tmp_path).status == "interrupted" and (tmp_path / "report.html").exists()
