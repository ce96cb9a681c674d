"""The contents of the result.json of `measure`, which times a user's own training script."""

from typing import Literal

from pydantic import BaseModel

from rollbench.results.sweep import Point, SweepResult

TrainerLimit = Literal["env", "cpu", "trainer"]  # rollbench cannot see inside the trainer
EnvPurpose = Literal["training", "evaluation", "behind another env", "outside the window", "other"]


class SeenEnv(BaseModel):
    """A group of env copies of one class that one process stepped for one purpose."""

    name: str
    """The registered id of the env beneath any wrappers, or its class name if it has no id."""
    env_class: str
    """The class of the object that the trainer calls, which may be a wrapper or a vector env."""
    copies: int
    """The number of env copies in the group."""
    process: int
    """The id of the process that stepped them."""
    steps: int
    """The env steps that the group took in the whole run."""
    window_steps: int
    """The env steps that the group took inside the window."""
    role: EnvPurpose
    """What the trainer used the group for: `training`, `evaluation`, `behind another env`, `outside
    the window` or `other`.
    """
    in_rate: bool
    """Whether the group's steps are counted in the reported rate."""


class CycleWindow(BaseModel):
    """A window that spans a whole number of the trainer's cycles of collecting and learning."""

    began: float
    """The seconds from the run's first env step to the start of the window."""
    seconds: float
    """The length of the window, in seconds."""
    steps: int
    """The env steps that the training envs took in the window."""
    episodes: int
    """The number of episodes that ended in the window."""
    envs: int
    """The number of env copies that were stepped for training."""
    threads: int
    """The number of threads that stepped those copies, over all processes."""
    step_share: float
    """The share of an env-stepping thread's time that it spent in `step`."""
    reset_share: float
    """The share of an env-stepping thread's time that it spent in `reset`."""
    paused_share: float
    """The share of the window in which none of the training envs was stepping."""
    evaluation_share: float = 0.0
    """The share of the window in which the training envs waited for evaluation."""
    saw_updates: bool | None = None
    """Whether learning is known to have begun before the window, or null in a result from a release
    that did not check.
    """


class CommandRun(CycleWindow):
    """One run of the user's command, which is one repeat of a point."""

    total_steps: int
    """The env steps that the training envs took from the command's start until it was stopped."""
    startup_seconds: float
    """The seconds from the command's start until its first env step."""
    cores_used: float
    """The mean number of cores that the command used during the window."""
    memory_bytes: int
    """The memory of all the command's processes together, in bytes."""
    processes: int
    """The number of processes that the command had."""
    gpu_utilization: float | None
    """The share of the time for which the busiest GPU was in use by any program, or null without a
    GPU.
    """
    machine_speed: float
    """The machine's speed on a fixed reference workload just after the run, in loop iterations per
    second.
    """
    doubts: list[str]
    """The rules for a trustworthy window that this window did not meet, in words."""
    envs_seen: list[SeenEnv] = []
    """The envs that the command stepped, grouped by class, process and purpose."""


class MeasuredPoint(Point):
    """One configuration of the user's command. Its rates count the env steps collected, and its raw
    figures are in `runs` instead of `repeats`.
    """

    envs_per_actor: int = 0
    """Always 0, because the command chooses its own number of envs."""
    rollout_length: int = 0
    """Always 0, because the command chooses its own rollout length."""
    bottleneck: TrainerLimit | None = None
    """What limits the rate (`env`, `cpu` or `trainer`)."""
    command: list[str]
    """The command line that was run, as a list of arguments."""
    runs: list[CommandRun] = []
    """The raw figures of each run of the command."""
    envs_seen: list[SeenEnv] = []
    """The envs that the point's latest run stepped, even if that run failed."""


class MeasureResult(SweepResult):
    """The result of `measure`. It is laid out as a sweep whose rates count the env steps collected.
    `config.algo` is the script's name, and `config.env` names the training envs.
    """

    kind: Literal["measure"] = "measure"  # type: ignore[assignment]
    """Always `measure`."""
    points: list[MeasuredPoint]  # type: ignore[assignment]
    """The configurations of the command that were measured."""
    beside: SweepResult | None = None
    """The sweep that `report --beside` draws next to this result, and otherwise null."""
