"""Kills and pauses the processes of `sweep`, `train` and `serve`, and checks that they recover.

The commands run on test hosts, three at a time, so this benchmark needs root. After each saved
repeat or checkpoint, the next fault of a seeded plan is injected. The next save must then come
within 90 s.

A "stop" is a SIGSTOP that is never lifted. A "short stop" ends within 1.2 s. A "long stop" ends
after 6 s, which is past the run's deadline. A killed driver or Ray is followed by `--resume`, and a
killed service by a restart. `make test-cluster` runs a few of these faults.
"""

import os
import random
import sys
import time
from collections import Counter, deque
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import cycle
from statistics import fmean, median

from benchmarks import chaos_runs as runs
from benchmarks.chaos_faults import Fault
from benchmarks.chaos_runs import Broken, Command, Seen, wait
from benchmarks.page import show_details, table
from tests.deploy.hosts import private_network

FAULTS = 300

_ORDER = (
    *(runs.Sweep, runs.Train, runs.Served, runs.PausedSweep),
    *(runs.CentralSweep, runs.TrainOffPolicy, runs.ClusterSweep, runs.CentralTrain),
    *(runs.PausedCentralSweep, runs.Served, runs.Sweep, runs.Train, runs.ClusterSweep),
    *(runs.ShardedSweep, runs.ShardedTrain),
)
_PER_RUN = 15
_AT_ONCE = 3  # How many commands run at the same time.
_CHECKS = {
    "ledger": "a ledger that does not balance",
    "lost": "a repeat or checkpoint lost",
    "left": "a process, Ray folder or shared memory left",
    "deadline": "a wait past its deadline",
    "rate": f"an `ok` point over {runs.TOLERANCE:.0%} from the known rate",
    "outcome": "a failure, or a missing repeat",
}


@dataclass
class Tally:
    # Each entry is a command's name, an injected fault, and the seconds that recovery took.
    made: list[tuple[str, Fault, float]] = field(default_factory=list)
    broken: list[Broken] = field(default_factory=list)
    seen: Seen = field(default_factory=Seen)
    runs: int = 0
    loads: list[float] = field(default_factory=list)


def plan(faults: int, seed: int) -> list[tuple[type[Command], list[Fault], int]]:
    """Return each run's command, faults and seed.

    A command gets every kind of fault once before it gets any kind again.
    """
    rng, planned = random.Random(seed), []
    decks: dict[type[Command], list[Fault]] = {kind: [] for kind in _ORDER}
    for kind, first in zip(cycle(_ORDER), range(0, faults, _PER_RUN)):
        deck, size = decks[kind], min(_PER_RUN, faults - first)
        while len(deck) < size:
            deck += rng.sample(kind.faults, len(kind.faults))
        planned.append((kind, deck[:size], rng.getrandbits(32)))
        del deck[:size]
    return planned


def inflict(kind: type[Command], faults: list[Fault], seed: int, tally: Tally) -> None:
    """Inject the faults into a run of one command, and record the outcomes in `tally`.

    If the run ends or fails early, a new run takes the remaining faults.
    """
    waiting, rng = deque(faults), random.Random(seed)
    while size := len(waiting):
        with private_network() as network:
            command = kind(network, size, tally.seen, rng)
            tally.runs += 1
            command.start()
            try:
                _strike_until_it_ends(command, waiting, tally)
                command.finish()
                command.check_left()
            except Broken as broken:
                tally.broken.append(broken)
                print(f"{kind.name}: {broken}\n{command.job.output}", file=sys.stderr)
        if len(waiting) == size:
            raise RuntimeError(f"{kind.name} ended before its first fault")


def _strike_until_it_ends(command: Command, waiting: deque[Fault], tally: Tally) -> None:
    def goes_on() -> None:
        before = command.saved()
        wait(lambda: command.saved() > before or not command.running(), "deadline", "no progress")

    goes_on()
    while waiting and command.running():
        # The random delay puts the fault in a repeat's warm-up, window or shutdown.
        time.sleep(command.rng.uniform(0, 0.9))
        if not (victims := command.victims(waiting[0].target)) or not command.running():
            continue
        fault, began = waiting.popleft(), time.monotonic()
        print(f"{command.name}: {fault.action} {fault.target}", file=sys.stderr)
        try:
            command.suffer(fault, victims)
            goes_on()
        finally:
            tally.made.append((command.name, fault, time.monotonic() - began))
            tally.loads.append(os.getloadavg()[0])


def chaos(faults: int = FAULTS, seed: int = 0) -> str:
    tally, began = Tally(), time.monotonic()
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        list(pool.map(lambda run: inflict(*run, tally), plan(faults, seed)))
    show_details(_faults(tally))
    return _checks(tally, time.monotonic() - began)


def _faults(tally: Tally) -> str:
    names = sorted({name for name, _, _ in tally.made})
    counts = Counter((name, fault) for name, fault, _ in tally.made)
    rows = []
    for fault in sorted({fault for _, fault, _ in tally.made}):
        seconds = [each for _, made, each in tally.made if made == fault]
        spent = f"{median(seconds):.1f} ({max(seconds):.1f})"
        rows.append((*fault, *(counts[name, fault] or "" for name in names), spent))
    return table(["target", "fault", *names, "s to the next save: median (longest)"], rows)


def _checks(tally: Tally, seconds: float) -> str:
    seen, broken = tally.seen, Counter(each.check for each in tally.broken)
    off = sum(abs(error) > runs.TOLERANCE for error in seen.repeats)
    rows = [
        ("faults, runs and minutes", f"{len(tally.made)}, {tally.runs}, {seconds / 60:.0f}"),
        ("the machine's load average", f"{fmean(tally.loads):.1f}, at most {max(tally.loads):.1f}"),
        ("ledgers; repeats and checkpoints followed", f"{seen.ledgers}; {seen.saved}"),
        *((f"runs with {what}", broken[check]) for check, what in _CHECKS.items()),
        ("`ok` points against the known rate", _errors(seen.points)),
        ("single repeats that lost no process", f"{_errors(seen.repeats)}; {off} beyond the limit"),
    ]
    return table(["", "measured"], rows)


def _errors(errors: list[float]) -> str:
    return f"{len(errors)}, from {min(errors):+.1%} to {max(errors):+.1%}" if errors else "none"
