"""Runs a trainer's command once, until a window of steady training has been measured."""

import logging
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

import numpy as np

from rollbench.bench.commands.measure import inventory, roles
from rollbench.bench.commands.measure.command import MeasuredCommand
from rollbench.bench.commands.measure.counts import StepCounts
from rollbench.bench.commands.measure.cycles import WindowChoice, choose_window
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
    "rollbench counts steps in every Python process that the command starts on this machine, "
    "unless the process ignores PYTHONPATH. If your env is not from a library that rollbench "
    f"knows, add this line where your script creates it: {roles.NAME_THE_ENV}"
)
_COMPILED = (
    "The command uses JAX, and rollbench cannot see env steps that JAX has compiled. Add this line "
    f"to your update function: {roles.REPORT_FROM_JAX}"
)
_PRE_FILL = (
    "but its optimizer has not taken a step since the first env step. The trainer is probably "
    "still pre-filling its replay buffer. Raise --max-seconds, or shorten the pre-fill. If the "
    "updates are compiled, add this line after each update: "
    'getattr(sys, "rollbench_count", id)(steps_per_update)'
)


class Watch:
    """One run of a trainer's command, during which its steps and resource use are polled."""

    def __init__(self, settings: MeasureSettings, name: str, folder: Path, has_gpu: bool) -> None:
        self._settings, self._name, self._folder, self._has_gpu = settings, name, folder, has_gpu
        self._began = time.monotonic()
        # Each CPU or GPU reading is a pair of a time and a value.
        self._cpu: list[tuple[float, float]] = []
        self._gpu: list[tuple[float, float]] = []
        self._memory: list[int] = []
        self._proxies = ProxyFinder()
        self._counts = StepCounts([])
        self._roles = roles.StreamRoles({}, None)

    def run(self, words: Sequence[str]) -> CommandRun:
        """Run the command until it has been measured, stop it, and return the measurements.

        Raises `RunFailed` if the command fails, or if no trustworthy rate could be measured.
        """
        with MeasuredCommand(words, self._folder) as command:
            choice = self._wait_for_window(command)
        self._read_last_steps()
        edges = choice.began, choice.began + choice.window.seconds
        before, after = np.interp(edges, [t for t, _ in self._cpu], [s for _, s in self._cpu])
        gpu = [share for when, share in self._gpu if edges[0] <= when <= edges[1]]
        first_step = min(each.times[0] for each in self._roles.having("training"))
        return CommandRun(
            **dict(choice.window),
            total_steps=self._steps(),
            startup_seconds=first_step - self._began,
            cores_used=(after - before) / choice.window.seconds,
            memory_bytes=sum(self._memory),
            processes=len(self._memory),
            gpu_utilization=fmean(gpu) if gpu else None,
            machine_speed=machine_speed(),
            doubts=choice.doubts,
            envs_seen=self.envs_seen(choice),
        )

    def envs_seen(self, choice: WindowChoice | None) -> list[SeenEnv]:
        return inventory.envs_seen(self._roles, choice)

    def _read(self) -> None:
        self._counts = StepCounts.read(self._folder)
        self._roles = roles.assign(self._counts, self._proxies.served(self._counts.streams))

    def _read_last_steps(self) -> None:
        """Read the final step counts, without reclassifying any env as training or evaluation."""
        earlier = {stream.key: role for stream, role in self._roles.of.items()}
        self._read()
        final = {stream: earlier.get(stream.key, role) for stream, role in self._roles.of.items()}
        self._roles = roles.StreamRoles(final, None)

    def _steps(self) -> int:
        return sum(each.steps for each in self._roles.having("training"))

    def _wait_for_window(self, command: MeasuredCommand) -> WindowChoice:
        settings = self._settings
        while True:
            time.sleep(_POLL_SECONDS)
            status, now = command.status(), time.monotonic()
            self._cpu.append((now, command.cpu_seconds()))
            if self._has_gpu and (share := gpu_utilization()) is not None:
                self._gpu.append((now, share))
            self._read()
            choice = choose_window(self._counts, self._roles, settings.seconds)
            why = (
                f"; still measuring, because {choice.doubts[-1]}"
                if choice and choice.doubts
                else ""
            )
            log.debug("%s: %s env steps so far%s", self._name, f"{self._steps():,}", why)
            done = choice is not None and not choice.doubts
            is_due = done or len(self._cpu) % _POLLS_BETWEEN_MEMORY_READINGS == 0
            if status is None and choice and (is_due or not self._memory):
                self._memory = command.memory()
            if status is None and not done and now - self._began < settings.max_seconds:
                continue
            if failure := self._failure_message(status, choice):
                raise RunFailed(f"{failure}\n{command.last_output()}")
            assert choice is not None
            return choice

    def _failure_message(self, status: int | None, choice: WindowChoice | None) -> str | None:
        """Return a message that says why the finished run has no valid rate, or None if it has."""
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
        # If the command exited by itself, its window must be at least --seconds long.
        if choice and (status is None or choice.window.seconds >= self._settings.seconds):
            return None
        advice = "Train for longer, or lower --seconds" if status == 0 else "Raise --max-seconds"
        return (
            f"the command {how} {after}, too soon to measure whole cycles of collecting and "
            f"learning. {advice}."
        )
