"""An object in a child process, started as a plain interpreter or by `multiprocessing`."""

import os
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import psutil
import pytest

from rollbench.bench.micro.workers import ProcessWorker
from rollbench.core.errors import Crashed
from rollbench.core.process import isolation
from rollbench.core.process.isolation import Subprocess
from tests.core.process.hosted import Simulator, is_alive

STARTS = {
    "interpreter": partial(Subprocess, "the simulator"),
    "spawn": partial(ProcessWorker, start_method="spawn"),
}


@pytest.mark.parametrize("start", STARTS.values(), ids=STARTS)
def test_a_hung_child_is_killed_with_its_descendants(start, monkeypatch):
    monkeypatch.setattr(isolation, "_EXIT_SECONDS", 0.05)
    child = start(Simulator)
    assert child.receive() is None
    child.send("start_server")
    processes = [psutil.Process(child.pid), psutil.Process(child.receive())]
    child.send("hang")
    child.stop()
    assert not any(map(is_alive, processes))


def test_an_exception_keeps_the_child_running_and_a_signal_is_named():
    child = Subprocess("the simulator", Simulator)
    child.receive()
    child.send("fail")
    with pytest.raises(Crashed, match=r"(?s)the simulator failed.*in fail.*KeyError: 'fuel'"):
        child.receive()
    os.kill(child.pid, signal.SIGTERM)
    with pytest.raises(Crashed, match=r"ran the simulator was ended by signal 15 \(Terminated\)$"):
        child.receive()


def test_a_benchmark_worker_closes_its_object_even_with_a_result_unread(tmp_path):
    worker = ProcessWorker(partial(Simulator, tmp_path / "closed"), "spawn")
    worker.send("fail")
    worker.close()
    assert (tmp_path / "closed").exists()


def test_hung_children_and_their_descendants_die_with_their_parent():
    code = """
from rollbench.bench.micro.workers import ProcessWorker, Subprocess
from tests.core.process.hosted import Simulator
children = Subprocess("the simulator", Simulator), ProcessWorker(Simulator, "forkserver")
for child in children:
    child.receive()
    child.send("start_server")
    print(child.pid, child.receive(), end=" ")
    child.send("hang")
print(flush=True)
input()
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    root = Path(__file__).parents[3]
    with subprocess.Popen([sys.executable, "-c", code], cwd=root, **pipes) as parent:
        processes = [psutil.Process(int(pid)) for pid in parent.stdout.readline().split()]
        assert len(processes) == 4
        parent.kill()
    deadline = time.monotonic() + 30
    while any(map(is_alive, processes)):
        assert time.monotonic() < deadline
        time.sleep(0.02)
