"""The watchdog distinguishes slow work, a hang and a stall."""

import ctypes
import signal
import subprocess
import sys
import threading
import time

import pytest

from rollbench.core.errors import Hung
from rollbench.core.process.pulse import PERIOD, Pulse
from rollbench.core.process.watchdog import Watchdog


@pytest.mark.parametrize(
    ("late", "waited", "stalled"),
    [(0.09, 0, 0), (3, 0, 3), (3, 2.95, 0), (3, 1, 2)],
    ids=["jitter", "stopped", "busy machine", "both"],
)
def test_a_late_tick_is_a_stall_unless_waiting_for_a_core_or_the_gil_explains_it(
    late, waited, stalled
):
    state = {"now": 0.0, "waited": 0.0}
    pulse = Pulse(lambda: state["waited"], lambda: state["now"])
    state.update(now=PERIOD + late, waited=waited)
    assert pulse.tick() == pytest.approx((PERIOD + late - stalled, stalled))


def test_a_step_that_sleeps_in_native_code_with_the_gil_is_slow_and_no_stall():
    with Watchdog(60) as watchdog:
        ctypes.PyDLL(None).usleep(600_000)
    assert watchdog.stalled < 0.3


def test_a_stop_longer_than_the_timeout_is_a_stall_and_no_hang():
    code = """
from rollbench.core.process.watchdog import Watchdog
import time
with Watchdog(1) as watchdog, watchdog.stepping(lambda: 0):
    print(flush=True)
    input()
    time.sleep(0.15)
print(watchdog.stalled)
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as child:
        child.stdout.readline()
        child.send_signal(signal.SIGSTOP)
        time.sleep(1.5)
        child.send_signal(signal.SIGCONT)
        assert float(child.communicate("\n")[0]) > 1


def test_an_update_may_compute_for_any_time_but_not_sit_idle():
    with Watchdog(0.02) as watchdog:
        with watchdog.updating():
            until = time.monotonic() + 0.5
            while time.monotonic() < until:
                pass
        with pytest.raises(Hung, match="used no CPU time"), watchdog.updating():
            threading.Event().wait(60)
