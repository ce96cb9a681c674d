"""Dead Ray workers and runs are cleaned up, and a worker's output is limited in size."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil

from rollbench.runtime.on_ray import output, remains
from tests.core.process.hosted import is_alive

OWNER = """
import os, subprocess
from rollbench.runtime.on_ray.remains import RAY_FOLDER, ray_folder
with ray_folder() as folder:
    agent = subprocess.Popen(["sleep", "600"], env=os.environ | {RAY_FOLDER: str(folder)})
    print(folder, agent.pid, flush=True)
    input()
"""


def test_a_run_clears_the_ray_folders_and_processes_of_dead_runs_only(monkeypatch):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with tempfile.TemporaryDirectory(dir="/tmp") as temp:
        monkeypatch.setenv("TMPDIR", temp)
        monkeypatch.setattr(tempfile, "tempdir", temp)
        (anothers := Path(temp, "rbenv")).mkdir()
        with subprocess.Popen([sys.executable, "-c", OWNER], **pipes) as owner:
            folder, pid = owner.stdout.readline().split()
            agent = psutil.Process(int(pid))
            with remains.ray_folder():
                assert Path(folder).is_dir() and is_alive(agent)
            owner.kill()
        with remains.ray_folder():
            assert not Path(folder).exists() and not is_alive(agent)
        assert list(Path(temp).iterdir()) == [anothers]


def test_a_process_that_took_a_dead_workers_number_is_spared():
    with subprocess.Popen(["sleep", "600"], process_group=0) as other:
        created = psutil.Process(other.pid).create_time()
        remains.end_workers([remains.Identity("", other.pid, created - 60, "token")])
        assert other.poll() is None
        remains.end_workers([remains.Identity("", other.pid, created, "token")])
        assert other.poll() == -9


def test_output_is_passed_on_up_to_a_bound_and_its_log_is_kept_small(tmp_path):
    now = [0.0]
    with (tmp_path / "log").open("ab", buffering=0) as log:
        printed = output.Output(log.fileno(), clock=lambda: now[0])
        log.write(b"hello\n")
        assert (printed.take(), printed.take()) == ("hello\n", "")
        taken = ""
        for _ in range(10):
            log.write(b"x" * 500_000)
            taken += printed.take()
            assert os.fstat(log.fileno()).st_size <= output.LARGEST_LOG
        assert taken.count("x") == output.SHOWN_BYTES - 6 and taken.count("left out") == 1
        now[0] += output.SHOWN_EVERY + 1
        log.write(b"later\n")
        assert printed.take() == "later\n"
