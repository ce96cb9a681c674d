"""An object for tests to host in a child process, and a check of whether a process still runs."""

import subprocess
import time

import psutil


class Simulator:
    def __init__(self, marker=None):
        self._marker = marker

    def start_server(self):
        return subprocess.Popen(["sleep", "60"], start_new_session=True).pid

    def hang(self):
        time.sleep(60)

    def fail(self):
        raise KeyError("fuel")

    def close(self):
        if self._marker:
            self._marker.touch()


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
