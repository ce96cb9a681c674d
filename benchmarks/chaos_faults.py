"""The chaos benchmark's faults, and how they find their processes on a test host."""

import random
import signal
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from tests.deploy.hosts import Host

STEP_TIMEOUT = 2
_LONG_SECONDS = 6  # This exceeds the deadline that follows from STEP_TIMEOUT.


class Fault(NamedTuple):
    target: str
    action: str  # The action is "kill", "stop" (never resumed), "short stop" or "long stop".


TITLES = {
    "actor": "ray::CollectorActor",
    "learner": "ray::LearnerActor",
    "replay": "ray::ReplayActor",
    "baseline": "ray::BaselineActor",
    "inference": "ray::InferenceActor",
    "shard": "ray::ShardActor",
}
ROLES = ("actor", "learner", "replay")
OF_ROLES = [Fault(role, action) for role in ROLES for action in ("kill", "stop")]
OF_INFERENCE = [Fault("inference", each) for each in ("kill", "stop", "short stop", "long stop")]
OF_SHARDS = [Fault("shard", each) for each in ("kill", "stop", "short stop", "long stop")]
# These faults need no restart, so a point that suffers them must still have the status `ok`.
PASSING = [
    *(Fault(target, "short stop") for target in (*ROLES, "driver", "everything")),
    Fault("everything", "long stop"),
]


def processes(host: Host) -> dict[psutil.Process, str]:
    """Return the live processes on a test host, each with its command line.

    The two processes that keep the host itself alive are left out.
    """
    namespace, found = Path(f"/proc/{host.pid}/ns/pid").readlink(), {}
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            ours = Path(f"/proc/{process.pid}/ns/pid").readlink() == namespace
            command = " ".join(process.cmdline()).strip() if ours else ""
            if command and command != "cat" and process.pid != host.pid:
                found[process] = command
    return found


def matching(hosts: list[Host], *parts: str) -> list[psutil.Process]:
    return [
        process
        for host in hosts
        for process, command in processes(host).items()
        if any(part in command for part in parts)
    ]


def strike(victims: list[psutil.Process], action: str, rng: random.Random) -> None:
    seconds = {"short stop": rng.uniform(0.3, 1.2), "long stop": _LONG_SECONDS}.get(action)
    send(victims, signal.SIGKILL if action == "kill" else signal.SIGSTOP)
    if seconds:
        time.sleep(seconds)
        send(victims, signal.SIGCONT)
        # `nsenter` stops itself when its child does, and has to be continued from outside.
        for victim in victims:
            with suppress(psutil.Error):
                if (parent := victim.parent()) and parent.name() == "nsenter":
                    parent.resume()


def send(victims: list[psutil.Process], number: signal.Signals) -> None:
    for victim in victims:
        with suppress(psutil.NoSuchProcess):
            victim.send_signal(number)
