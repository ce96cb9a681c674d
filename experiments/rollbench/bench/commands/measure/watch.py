"""Runs a trainer's command once, and watches it until it has given a window."""

import logging
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

import numpy as np

from rollbench.bench.commands.measure import inventory, roles
from rollbench.bench.commands.measure.command import Command
from rollbench.bench.commands.measure.counts import Counts
from rollbench.bench.commands.measure.cycles import Choice, choose
from rollbench.bench.commands.measure.proxies import ProxyFinder
from rollbench.config.measure_settings import MeasureSettings
from rollbench.core.errors import RunFailed
from rollbench.core.process.gpus import gpu_utilization
from rollbench.core.process.killing import describe_exit
from rollbench.results.measure import CommandRun, SeenEnv
from rollbench.runtime.reference import machine_speed

log = logging.getLogger("rollbench")

_POLL_SECONDS = 0.25
_POLLS_BETWEEN_MEMORY_READINGS = 8
_NOT_COUNTED = (
    "Envs are counted in any Python that it starts on this machine, unless that ignores "
    f"PYTHONPATH. If its env is of no library that rollbench knows, add: {roles.NAME_THE_ENV}"
)
_COMPILED = (
    "It uses JAX, and steps that JAX has compiled cannot be seen. Add this line to its update: "
    f"{roles.REPORT_FROM_JAX}"
)
_PRE_FILL = (
    "but its optimizer has not stepped since the first of them, so they are a pre-fill and not "
    "training. Raise --max-seconds, or shorten the pre-fill. If its updates are compiled, add this "
    'line after each: getattr(sys, "rollbench_count", id)(steps_per_update)'
)


class Watch:
    def __init__(self, settings: MeasureSettings, name: str, folder: Path, has_gpu: bool) -> None:
        self._settings, self._name, self._folder, self._has_gpu = settings, name, folder, has_gpu
        self._began = time.monotonic()
        self._cpu: list[tuple[float, float]] = []  # each with its time
        self._gpu: list[tuple[float, float]] = []
        self._memory: list[int] = []
        self._proxies = ProxyFinder()
        self._counts = Counts([])
        self._roles = roles.Roles({}, None)

    def run(self, words: Sequence[str]) -> CommandRun:
        """Raises `RunFailed` if the command gives no figure that can be trusted."""
        with Command(words, self._folder) as command:
            choice = self._wait_for_window(command)
        self._read_last_steps()
        edges = choice.began, choice.began + choice.span.seconds
        before, after = np.interp(edges, [t for t, _ in self._cpu], [s for _, s in self._cpu])
        gpu = [share for when, share in self._gpu if edges[0] <= when <= edges[1]]
        first_step = min(each.times[0] for each in self._roles.having("training"))
        return CommandRun(
            **dict(choice.span),
            total_steps=self._steps(),
            startup_seconds=first_step - self._began,
            cores_used=(after - before) / choice.span.seconds,
            memory_bytes=sum(self._memory),
            processes=len(self._memory),
            gpu_utilization=fmean(gpu) if gpu else None,
            machine_speed=machine_speed(),
            doubts=choice.doubts,
            envs_seen=self.envs_seen(choice),
        )

    def envs_seen(self, choice: Choice | None) -> list[SeenEnv]:
        return inventory.envs_seen(self._roles, choice)

    def _read(self) -> None:
        self._counts = Counts.read(self._folder)
        self._roles = roles.assign(self._counts, self._proxies.served(self._counts.streams))

    def _read_last_steps(self) -> None:
        """Bring the totals up to date. Streams keep the roles under which the window was chosen."""
        earlier = {stream.key: role for stream, role in self._roles.of.items()}
        self._read()
        final = {stream: earlier.get(stream.key, role) for stream, role in self._roles.of.items()}
        self._roles = roles.Roles(final, None)

    def _steps(self) -> int:
        return sum(each.steps for each in self._roles.having("training"))

    def _wait_for_window(self, command: Command) -> Choice:
        settings = self._settings
        while True:
            time.sleep(_POLL_SECONDS)
            status, now = command.status(), time.monotonic()
            self._cpu.append((now, command.cpu_seconds()))
            if self._has_gpu and (share := gpu_utilization()) is not None:
                self._gpu.append((now, share))
            self._read()
            choice = choose(self._counts, self._roles, settings.seconds)
            why = f"; going on, as {choice.doubts[-1]}" if choice and choice.doubts else ""
            log.debug("%s: %s steps%s", self._name, f"{self._steps():,}", why)
            done = choice is not None and not choice.doubts
            is_due = done or len(self._cpu) % _POLLS_BETWEEN_MEMORY_READINGS == 0
            if status is None and choice and (is_due or not self._memory):
                self._memory = command.memory()
            if status is None and not done and now - self._began < settings.max_seconds:
                continue
            if fault := self._fault(status, choice):
                raise RunFailed(f"{fault}\n{command.last_output()}")
            assert choice is not None
            return choice

    def _fault(self, status: int | None, choice: Choice | None) -> str | None:
        """Say why the run, which is over, gives no figure. Return None if it gives one."""
        after = f"after {time.monotonic() - self._began:.1f} s and {self._steps():,} env steps"
        if status:
            return f"the command {describe_exit(status)}, {after}."
        how = "ended" if status == 0 else "reached --max-seconds"
        if not self._steps():
            advice = _COMPILED if self._counts.has_jax else _NOT_COUNTED
            return f"the command {how} without stepping an env. {advice}"
        if self._roles.unclear:
            return self._roles.unclear
        if choice and choice.is_pre_fill:
            return f"the command {how} {after}, {_PRE_FILL}"
        # A command that ends by itself must have had a whole window.
        if choice and (status is None or choice.span.seconds >= self._settings.seconds):
            return None
        advice = "Let it train for longer, or lower --seconds" if status == 0 else "Raise it"
        return f"the command {how} {after}, too soon for a window of whole cycles. {advice}."
