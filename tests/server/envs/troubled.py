"""Envs that misbehave on cue. They talk to the test through files in `folder`."""

import ctypes
import json
import os
import signal
import subprocess
import sys
import time
from os import system  # noqa: F401  (a client must not be able to name it)
from pathlib import Path

import psutil

from rollbench.actors.envs.synthetic import Synthetic


class Stalling(Synthetic):
    """An env that hangs in `step` if it is created after `folder`/stall and a saved repeat."""

    def __init__(self, folder):
        super().__init__()
        self._folder = Path(folder)
        self._stalls = (self._folder / "stall").exists() and self._has_repeat()
        pids = self._folder / "stalled"
        if pids.exists() and any(map(_alive, json.loads(pids.read_text()))):
            (self._folder / "overlap").touch()

    def step(self, action):
        if self._stalls:
            _stall(self._folder)
        return super().step(action)

    def _has_repeat(self):
        results = sorted(self._folder.glob("data/runs/*/result.json"))
        latest = json.loads(results[-1].read_text()) if results else {}
        return latest.get("status") == "running" and latest["points"][0]["repeats"]


def stuck(folder):
    _stall(Path(folder))


def dying():
    print("token:", os.environ.get("ROLLBENCH_TOKEN"), flush=True)
    print("beside its file:", Path("troubled.py").exists(), flush=True)
    os.kill(os.getpid(), signal.SIGKILL)


def leaving():
    sys.exit(3)


def _stall(folder):
    """Start a daemon outside the run's process groups, record both pids, and hang."""
    daemon = subprocess.Popen(["sleep", "600"], start_new_session=True)
    if stubborn := (folder / "stubborn").exists():
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    (folder / "partial").write_text(json.dumps([os.getpid(), daemon.pid]))
    (folder / "partial").rename(folder / "stalled")
    if stubborn:
        ctypes.PyDLL(None).sleep(600)  # native code that holds the GIL
    time.sleep(600)


def _alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
