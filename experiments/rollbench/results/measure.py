"""The contents of result.json for a user's own trainer. Every rate is of env steps collected."""

from typing import Literal

from pydantic import BaseModel

from rollbench.results.sweep import Point, SweepResult

Limit = Literal["env", "cpu", "trainer"]  # the trainer's parts cannot be told apart
Role = Literal["training", "evaluation", "behind another env", "outside the window", "other"]


class SeenEnv(BaseModel):
    """The envs of one class that one process stepped for one purpose."""

    name: str  # the registered id of the env beneath any wrappers, or else its class
    env_class: str  # of the object that the trainer calls, which may be a wrapper or a vector env
    copies: int
    process: int  # its id
    steps: int  # in the whole run
    window_steps: int
    role: Role
    in_rate: bool


class CycleWindow(BaseModel):
    """A window, from the start of one cycle of collecting and learning to that of a later one."""

    began: float  # seconds after the run's first step
    seconds: float
    steps: int
    episodes: int
    envs: int
    threads: int  # that stepped them, in all processes
    step_share: float  # of such a thread's time, as is the next
    reset_share: float
    paused_share: float  # of the window, in which none of training's envs was stepping
    evaluation_share: float = 0.0  # of the window, in which training's envs waited for evaluation
    saw_updates: bool | None = None  # whether learning is known to have begun before the window


class CommandRun(CycleWindow):
    """One repeat."""

    total_steps: int  # of training's envs, from its start until it was stopped
    startup_seconds: float  # until its first step
    cores_used: float
    memory_bytes: int
    processes: int
    gpu_utilization: float | None  # of the busiest GPU, by any program
    machine_speed: float
    doubts: list[str]
    envs_seen: list[SeenEnv] = []


class MeasuredPoint(Point):
    """It has `runs`, and no `repeats`."""

    envs_per_actor: int = 0  # the command decides
    rollout_length: int = 0
    bottleneck: Limit | None = None
    command: list[str]
    runs: list[CommandRun] = []
    envs_seen: list[SeenEnv] = []  # in its latest run, even if that gave no figure


class MeasureResult(SweepResult):
    kind: Literal["measure"] = "measure"  # type: ignore[assignment]
    points: list[MeasuredPoint]  # type: ignore[assignment]
    beside: SweepResult | None = None  # only for a report
