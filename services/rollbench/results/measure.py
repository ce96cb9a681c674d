"""The contents of result.json for a user's own trainer. Every rate is of env steps collected."""

from typing import Literal

from pydantic import BaseModel

from rollbench.results.sweep import Point, SweepResult

Limit = Literal["env", "cpu", "trainer"]  # the trainer's parts cannot be told apart


class Span(BaseModel):
    """A window, from the start of one cycle of collecting and learning to that of a later one."""

    began: float  # seconds after the run's first step
    seconds: float
    steps: int
    episodes: int
    envs: int
    threads: int  # that stepped them, in all processes
    step_share: float  # of such a thread's time, as is the next
    reset_share: float
    paused_share: float  # of the window, in which no env was stepping


class CommandRun(Span):
    """One repeat."""

    total_steps: int  # from its start until it was stopped
    startup_seconds: float  # until its first step
    cores_used: float
    memory_bytes: int
    processes: int
    gpu_utilization: float | None  # of the busiest GPU, by any program
    machine_speed: float
    doubts: list[str]


class MeasuredPoint(Point):
    """It has `runs`, and no `repeats`."""

    envs_per_actor: int = 0  # the command decides
    rollout_length: int = 0
    bottleneck: Limit | None = None  # type: ignore[assignment]
    command: list[str]
    runs: list[CommandRun] = []


class MeasureResult(SweepResult):
    kind: Literal["measure"] = "measure"  # type: ignore[assignment]
    points: list[MeasuredPoint]  # type: ignore[assignment]
    beside: SweepResult | None = None  # only for a report
