"""Memory over a long run, and a soak in which actors are killed again and again."""

import random
from contextlib import suppress
from dataclasses import dataclass

import psutil

from benchmarks import rig, workloads
from benchmarks.page import spread, table
from rollbench.config.settings import Settings
from rollbench.core.messages import Draw
from rollbench.runtime.learning import Run
from rollbench.runtime.progress import Progress
from rollbench.runtime.window import Measure, Window

KILLS = 50
_ROLES = {"actor": "CollectorActor", "replay": "ReplayActor", "learner": "LearnerActor"}


def memory() -> str:
    usual, rows = Settings.model_fields["seconds"].default, []
    for name, workload in (("PPO", workloads.PPO), ("SAC", workloads.SAC)):
        job = rig.job_for(workload | {"actors": 2})
        with rig.started(2) as runtime:
            short, long = (rig.measure(runtime, job, n * usual).memory_bytes for n in (1, 10))
        rows.append((name, *(_growth(short[role], long[role]) for role in _ROLES)))
    return table(["private MB, after one window and ten", *_ROLES], rows)


def soak() -> str:
    options = workloads.WAITING | {"actors": 4, "batch_size": 128, "max_restarts": 2 * KILLS}
    rng, readings, kills = random.Random(0), [], 0

    def strike(progress: Progress) -> None:
        nonlocal kills
        whole = len(progress.actor_samples) == 4 and progress.restarts == kills
        if whole and kills < KILLS and progress.learner.stage == "measuring":
            readings.append({role: _memory(title) for role, title in _ROLES.items()})
            rng.choice(_processes(_ROLES["actor"])).kill()
            kills += 1

    before = set(psutil.Process().children(recursive=True))
    with rig.started(4) as runtime:
        repeat = runtime.run(rig.job_for(options), _UntilReplaced(4 + KILLS - 1), strike)
        ours = set(psutil.Process().children(recursive=True)) - before
    left = psutil.wait_procs(list(ours), timeout=10)[1]
    ledger, faults = repeat.ledger, repeat.faults
    early, late = readings[4], readings[-1]
    rows = [
        ("kills, and faults reported", f"{kills}, {len(faults)}"),
        ("length of the run", f"{repeat.seconds:.0f} s"),
        ("recovery, s", spread([each.recovery_seconds or 0 for each in faults])),
        ("ledger", f"`{ledger}`, {'balanced' if ledger.balanced else '**unbalanced**'}"),
        ("unsent steps, at most", f"{sum(each.unsent_samples for each in faults):,}"),
        *((f"{r} MB, 5th kill and last", _growth(early[r], late[r])) for r in _ROLES),
        ("processes left", len(left)),
    ]
    return table(["", "measured"], rows)


@dataclass
class _UntilReplaced:
    """A window that stays open until this actor, the last replacement, has delivered."""

    actor: int

    def start(self, run: Run) -> Window:
        window = Measure(0).start(run)
        reached = window.reached

        def held_open(draw: Draw, waited: bool) -> bool:
            if window.stage == "measuring" and self.actor not in run.source.snapshot()().latest:
                return False
            return reached(draw, waited)

        window.reached = held_open
        return window


def _processes(title: str) -> list[psutil.Process]:
    found = []
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if title in " ".join(process.cmdline()):
                found.append(process)
    return found


def _memory(title: str) -> int:
    return max(process.memory_full_info().uss for process in _processes(title))


def _growth(earlier: int, later: int) -> str:
    return f"{earlier / 1e6:.0f} → {later / 1e6:.0f}"
