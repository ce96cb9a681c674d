"""The commands that the chaos benchmark injects faults into, and the checks that they must pass."""

import random
import signal
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import psutil

from benchmarks import chaos_env
from benchmarks.chaos_faults import (
    OF_INFERENCE,
    OF_ROLES,
    OF_SHARDS,
    PASSING,
    STEP_TIMEOUT,
    TITLES,
    Fault,
    matching,
    processes,
    send,
    strike,
)
from rollbench.bench import load
from rollbench.core.metrics.ledger import Ledger
from rollbench.core.metrics.measurements import Repeat
from rollbench.results import checkpoints
from rollbench.results.policy_file import POLICY
from tests.deploy.hosts import Host, Job, Network
from tests.deploy.quiet import quiet_variables

DEADLINE = 90
"""Seconds after a fault by which the next repeat or checkpoint must be saved, or the run end."""

TOLERANCE = 0.15

_LEAVING_SECONDS = 15
# Linux divides CPU time among sessions, so each command gets its own, as from a terminal.
_PYTHON = ("setsid", sys.executable)
_ENV = Path(chaos_env.__file__)
_COMMON = (
    f"--envs-per-actor 1 --hidden 8 --device cpu --learner-threads 1 --rollout-length 2 "
    f"--step-timeout {STEP_TIMEOUT} --max-restarts 100"
)
_PPO = "--batch-size 4 --epochs 1"
_SAC = "--algo sac --batch-size 8 --steps-per-update 2 --samples-per-insert 4 --prefill 8"
_CENTRAL = "--actors 2 --inference central --inference-threads 1"  # A lone actor has no server.
_OF_DRIVER = [Fault("driver", "kill"), Fault("raylet", "kill")]


class Broken(Exception):
    """A command failed one of the chaos benchmark's checks. `check` is the name of that check."""

    def __init__(self, check: str, detail: object) -> None:
        super().__init__(f"{check}: {detail}")
        self.check = check


@dataclass
class Seen:
    """Counts and measurements of what the chaos benchmark has checked, for its report."""

    ledgers: int = 0
    # This counts the saved repeats and checkpoints. Each is later checked to be still there.
    saved: int = 0
    # The relative errors in the rates of points with the status `ok`.
    points: list[float] = field(default_factory=list)
    # The relative errors in the rates of repeats that lost no process.
    repeats: list[float] = field(default_factory=list)


def wait(condition: Callable[[], object], check: str, what: str, seconds: int = DEADLINE) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise Broken(check, f"{what} within {seconds} s")
        time.sleep(0.1)


class Command:
    """One run of a rollbench command on its own test host, long enough to take `size` faults."""

    name: str
    faults: tuple[Fault, ...]
    driver = "rollbench.cli"  # This text identifies the driver process by its command line.

    def __init__(self, network: Network, size: int, seen: Seen, rng: random.Random) -> None:
        self.size, self.seen, self.rng = size, seen, rng
        self.head = network.add("head")
        self.hosts = [self.head]
        self.out = network.shared / "out"
        self.variables = {
            "NUMBA_CACHE_DIR": str(network.shared / "numba"),
            # With Ray's default niceness, one run's start-up would starve another's workers.
            "RAY_worker_niceness": "0",
        }
        self.job: Job

    def start(self, resume: bool = False) -> None:
        raise NotImplementedError

    def saved(self) -> int:
        """Return a count that grows whenever the run saves work.

        Raises `Broken` if work that was saved earlier has disappeared.
        """
        raise NotImplementedError

    def check_result(self) -> None:
        raise NotImplementedError

    def rollbench(self, arguments: str) -> Job:
        command = (*_PYTHON, "-m", "rollbench.cli", *arguments.split())
        return self.head.start(*command, variables=self.variables, folder="/root")

    def running(self) -> bool:
        return self.job.running and not self.complete()

    def complete(self) -> bool:
        return (self.out / "result.json").exists() and load(self.out).status == "complete"

    def victims(self, target: str) -> list[psutil.Process]:
        if target in TITLES:
            busy = matching(self.hosts, f"{TITLES[target]}.run")
            found = busy or matching(self.hosts, TITLES[target])
            return [self.rng.choice(found)] if found else []
        if target == "everything":
            return [process for host in self.hosts for process in processes(host)]
        if target == "raylet":
            return [each for each in processes(self.head) if each.name() == "raylet"]
        return [
            process
            for process in matching([self.head], self.driver)
            if not any(self.driver in " ".join(each.cmdline()) for each in process.children())
        ]

    def suffer(self, fault: Fault, victims: list[psutil.Process]) -> None:
        strike(victims, fault.action, self.rng)
        if fault in _OF_DRIVER:
            wait(lambda: not self.job.running, "deadline", "no exit")
            told = "Ray died" in self.job.output or self.complete()
            if fault.target == "raylet" and not told:
                raise Broken("outcome", "Ray's death was not reported")
            self.start(resume=True)

    def finish(self) -> None:
        wait(lambda: not self.job.running, "deadline", "no exit")
        if status := self.job.process.returncode:
            raise Broken("outcome", f"exit status {status}")
        self.saved()
        self.check_result()

    def left(self) -> list[object]:
        files = (*self.head.path("/tmp").glob("rb*"), *self.head.path("/dev/shm").iterdir())
        return [*processes(self.head).values(), *files]

    def check_left(self) -> None:
        try:
            wait(lambda: not self.left(), "left", "", _LEAVING_SECONDS)
        except Broken:
            raise Broken("left", self.left()) from None

    def check_ledger(self, ledger: Ledger) -> None:
        self.seen.ledgers += 1
        if not ledger.balanced or not ledger.used:
            raise Broken("ledger", ledger)


class Sweep(Command):
    name = "sweep"
    faults = (*OF_ROLES, *PASSING, *_OF_DRIVER, Fault("driver", "kill"))
    points, counts = 2, "--actors 1,2 --no-baseline"

    def __init__(self, network: Network, size: int, seen: Seen, rng: random.Random) -> None:
        super().__init__(network, size, seen, rng)
        self.repeats = -(-(size + 2) // self.points)
        self.options = f"{_COMMON} {_PPO} {self.counts} --seconds 0.6 --repeats {self.repeats}"
        self._kept: dict[int, list[Repeat]] = {}

    def start(self, resume: bool = False) -> None:
        arguments = f"{_ENV}:Simulator {self.options} --out {self.out}" + " --resume" * resume
        self.job = self.rollbench(f"sweep {arguments}")

    def saved(self) -> int:
        if not self._kept and not (self.out / "result.json").exists():
            return 0
        result = load(self.out)
        for number, point in enumerate(result.points + result.baselines):
            before = self._kept.get(number, [])
            if point.repeats[: len(before)] != before:
                raise Broken("lost", f"a repeat of point {number}")
            self.seen.saved += len(point.repeats) - len(before)
            self._kept[number] = point.repeats
        return sum(map(len, self._kept.values()))

    def check_result(self) -> None:
        result, errors = load(self.out), []
        for point in result.points + result.baselines:
            if len(point.repeats) != self.repeats:
                raise Broken("outcome", f"a point is {point.status}: {point.error}")
            known = point.actors / chaos_env.STEP_SECONDS
            for repeat in point.repeats:
                self.check_ledger(repeat.ledger)
                if not repeat.faults:
                    self.seen.repeats.append(repeat.samples_per_second / known - 1)
            if point.status == "ok":
                errors.append(point.samples_per_second.median / known - 1)
        self.seen.points += errors
        if any(abs(error) > TOLERANCE for error in errors):
            raise Broken("rate", errors)


class PausedSweep(Sweep):
    """A sweep whose processes are only paused, so its points must be `ok` and at the known rate."""

    faults = (*PASSING, Fault("baseline", "short stop"))
    points, counts = 3, "--actors 1,2"


class CentralSweep(Sweep):
    """A sweep whose actors use an inference server."""

    name = "central sweep"
    faults = (*OF_INFERENCE, *OF_INFERENCE, *OF_ROLES, Fault("driver", "kill"))
    points, counts = 1, f"{_CENTRAL} --no-baseline"


class PausedCentralSweep(CentralSweep):
    """A sweep whose inference server is never lost, so its point must be at the known rate."""

    faults = (*PASSING, *[Fault("inference", "short stop")] * 4)


class ShardedSweep(Sweep):
    name = "sharded sweep"
    faults = (*OF_SHARDS, *OF_SHARDS, *OF_ROLES, Fault("driver", "kill"))
    points, counts = 1, "--actors 2 --replay-shards 2 --no-baseline"


class ClusterSweep(Sweep):
    """A sweep whose actors run on a second test host."""

    name = "sweep on two hosts"
    faults = (
        *(Fault("second host", action) for action in ("kill", "short stop", "long stop")),
        Fault("second host", "short stop"),
        Fault("actor", "stop"),
        Fault("learner", "kill"),
    )
    counts = "--actors 1,2 --no-baseline --address auto --cluster-wait 60"

    def __init__(self, network: Network, size: int, seen: Seen, rng: random.Random) -> None:
        super().__init__(network, size, seen, rng)
        self.hosts.append(network.add("worker"))
        self.variables |= quiet_variables(self.head) | {"RAY_health_check_period_ms": "1000"}
        head = "--head --num-cpus 1 --include-dashboard false --disable-usage-stats"
        self._start_node(self.head, head)
        self._start_worker()

    def victims(self, target: str) -> list[psutil.Process]:
        return (
            list(processes(self.hosts[1])) if target == "second host" else super().victims(target)
        )

    def suffer(self, fault: Fault, victims: list[psutil.Process]) -> None:
        super().suffer(fault, victims)
        if fault == Fault("second host", "kill"):
            # Also kill the processes that have started in the meantime.
            send(self.victims("second host"), signal.SIGKILL)
            self._start_worker()

    def left(self) -> list[object]:
        ours = matching(self.hosts, "Actor", "sleep 3600", "rollbench.cli")
        return [str(process) for process in ours]

    def _start_worker(self) -> None:
        self._start_node(self.hosts[1], f"--address {self.head.address}:6379 --num-cpus 2")

    def _start_node(self, host: Host, options: str) -> None:
        options += f" --node-ip-address {host.address} --object-store-memory {100 * 2**20}"
        ray = (*_PYTHON, "-m", "ray.scripts.scripts", "start")
        host.run(*ray, *options.split(), variables=self.variables)


class Served(Sweep):
    name = "serve"
    faults = (*OF_ROLES, *PASSING, *[Fault("service", "kill")] * 3, Fault("service", "short stop"))
    driver = "rollbench.server.runner"

    def start(self, resume: bool = False) -> None:
        if not resume:
            self._data = self.out
        self.job = self.rollbench(f"serve --data-dir {self._data} --env-dir {_ENV.parent}")
        wait(lambda: self.rollbench("runs health").succeeds(), "deadline", "no service")
        if not resume:
            submitted = self.rollbench(f"runs submit {_ENV.name}:Simulator {self.options}")
            self._id = submitted.finish().split()[-1]
            self.out = self._data / "runs" / self._id

    def running(self) -> bool:
        ended = (self.out / "result.json").exists() and load(self.out).status == "failed"
        return super().running() and not ended

    def victims(self, target: str) -> list[psutil.Process]:
        if target == "service":
            return matching([self.head], "rollbench.cli serve")
        return super().victims(target)

    def suffer(self, fault: Fault, victims: list[psutil.Process]) -> None:
        super().suffer(fault, victims)
        if fault == Fault("service", "kill"):
            wait(lambda: not self.job.running, "deadline", "no exit")
            self.start(resume=True)

    def finish(self) -> None:
        watch = self.rollbench(f"runs watch {self._id}")
        wait(lambda: not watch.running, "deadline", "the run did not end")
        if not watch.succeeds():
            raise Broken("outcome", watch.output)
        send(self.victims("service"), signal.SIGTERM)
        super().finish()


class Train(Command):
    name = "train"
    faults = (*OF_ROLES, *OF_ROLES[2:], *PASSING, *_OF_DRIVER, Fault("driver", "kill"))
    algorithm = _PPO

    def __init__(self, network: Network, size: int, seen: Seen, rng: random.Random) -> None:
        super().__init__(network, size, seen, rng)
        self._samples = 0

    def start(self, resume: bool = False) -> None:
        # This many steps make the training last two seconds for each fault.
        steps = int((self.size + 1) * 2 * 2 / chaos_env.STEP_SECONDS)
        options = f"--max-steps {steps} --eval-every 100 --eval-episodes 1 --checkpoint-seconds 0.5"
        arguments = f"{_ENV}:Simulator {_COMMON} {self.algorithm} {options} --out {self.out}"
        self.job = self.rollbench(f"train {arguments}" + " --resume" * resume)

    def saved(self) -> int:
        checkpoint = checkpoints.load(self.out)
        samples = checkpoint.counters.samples if checkpoint else 0
        if samples < self._samples:
            raise Broken("lost", f"the checkpoint went from {self._samples} samples to {samples}")
        if checkpoint and ("--save-replay" in self.algorithm) != bool(checkpoint.table):
            raise Broken("lost", "the checkpoint's table")
        self.seen.saved += samples > self._samples
        self._samples = samples
        return samples

    def check_result(self) -> None:
        result, checkpoint = load(self.out), checkpoints.load(self.out)
        self.check_ledger(result.training.ledger)
        with np.load(self.out / POLICY) as policy:
            same_weights = np.array_equal(policy["weights"], checkpoint.weights.flat)
        if not same_weights or result.evaluation.samples != checkpoint.counters.samples:
            raise Broken("lost", "the score, the checkpoint and the policy do not belong together")


class TrainOffPolicy(Train):
    algorithm = f"{_SAC} --replay-capacity 500 --save-replay"


class ShardedTrain(TrainOffPolicy):
    name = "sharded train"
    faults = ShardedSweep.faults
    algorithm = f"{TrainOffPolicy.algorithm} --replay-shards 3"


class CentralTrain(Train):
    """A training whose actors use an inference server, in evaluations too."""

    name = "central train"
    faults = CentralSweep.faults
    algorithm = f"{_PPO} {_CENTRAL}"

    def suffer(self, fault: Fault, victims: list[psutil.Process]) -> None:
        super().suffer(fault, victims)
        # A checkpoint that was already under way would pass for a recovery, and the next fault
        # would then find no server at work.
        lost = victims if fault.target == "inference" and fault.action in ("kill", "stop") else []

        def serving() -> set[psutil.Process]:
            return set(matching(self.hosts, f"{TITLES['inference']}.run")) - set(lost)

        wait(lambda: serving() or not self.running(), "deadline", "no inference server")
