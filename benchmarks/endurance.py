"""Checks whether memory grows with the length of a run.

Each role's private memory, which no other process shares, is read after a short and a long window.
"""

from benchmarks import rig, workloads
from benchmarks.page import table
from rollbench.config.settings import Settings

_ROLES = ("actor", "replay", "learner")


def memory() -> str:
    usual, rows = Settings.model_fields["seconds"].default, []
    for name, workload in (("PPO", workloads.PPO), ("SAC", workloads.SAC)):
        job = rig.job_for(workload | {"actors": 2})
        with rig.started(2) as runtime:
            short, long = (rig.measure(runtime, job, n * usual).memory_bytes for n in (1, 10))
        rows.append((name, *(_growth(short[role], long[role]) for role in _ROLES)))
    return table(["private MB, after one window and ten", *_ROLES], rows)


def _growth(earlier: int, later: int) -> str:
    return f"{earlier / 1e6:.0f} → {later / 1e6:.0f}"
