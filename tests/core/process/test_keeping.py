"""A keeper stops its command on request, and leaves none of the command's processes running."""

import shlex
import signal
import subprocess
import sys

import psutil
import pytest

from tests.core.process.hosted import is_alive

KEEPER = """
import sys
from rollbench.core.process.keeping import KeptCommand
command = KeptCommand(["sh", "-c", sys.argv[1]], lambda: None, own_session=sys.argv[2] == "True")
print(command.supervise(float(sys.argv[3]), lambda: None))
"""
DAEMON = "setsid sh -c 'sleep 60 >/dev/null & echo $!'"


def keeper_of(script, own_session=False, grace=30):
    words = [sys.executable, "-c", KEEPER, script, str(own_session), str(grace)]
    return subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def test_a_command_that_ignores_sigterm_is_killed_with_its_daemon():
    with keeper_of(f"trap '' TERM; {DAEMON}; exec sleep 60", grace=0.05) as keeper:
        daemon = psutil.Process(int(keeper.stdout.readline()))
        for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
            keeper.send_signal(number)  # The keeper must survive these to clean up.
        assert keeper.communicate()[0] == "-9\n"
    assert not is_alive(daemon)


def test_a_daemon_is_killed_when_the_command_exits_by_itself():
    with keeper_of(f"{DAEMON}; exit 7") as keeper:
        daemon, status = map(int, keeper.stdout.read().split())
    assert (status, psutil.pid_exists(daemon)) == (7, False)


@pytest.mark.parametrize(("own_session", "ended_by"), [(True, "SIGTERM"), (False, "SIGVTALRM")])
def test_sigterm_reaches_the_commands_children_only_in_a_session_of_its_own(own_session, ended_by):
    # Linux delivers the lower signal first, so the child ends by SIGTERM if it was sent one.
    code = """
import signal, subprocess
child = subprocess.Popen(["sleep", "60"])
signal.signal(signal.SIGTERM, lambda *_: child.send_signal(signal.SIGVTALRM))
print(flush=True)
print(signal.Signals(-child.wait()).name)
"""
    with keeper_of(f"exec {shlex.join([sys.executable, '-c', code])}", own_session) as keeper:
        keeper.stdout.readline()
        assert keeper.communicate()[0].split() == [ended_by, "0"]
