"""The contents of a sweep's result.json."""

from typing import Any, Literal

from pydantic import BaseModel

from rollbench.core.metrics.ledger import Ledger
from rollbench.core.metrics.measurements import CopyFigures, Repeat, Training
from rollbench.core.metrics.sizing import Sizing
from rollbench.core.metrics.survey import Link, Queueing, Survey
from rollbench.core.metrics.timers import Phase
from rollbench.results.common import Configuration, Estimate, RoleName, RunResult
from rollbench.results.inference import InferenceFigures

Bottleneck = Literal[
    "env",
    "inference",
    "transport",
    "replay",
    "learner",
    "policy_lag",
    "cpu",
    "straggler",
    "vectorization",
]


class Verdict(BaseModel):
    """The explanation of a point's bottleneck."""

    evidence: str
    """The measurements that identify the bottleneck, in words."""
    advice: str
    """What to change in order to go faster, in words."""
    gain: float | None = None
    """The factor by which that change should multiply the rate, or null if none is predicted."""
    changes: dict[str, Any] = {}
    """The settings to change, by name."""
    command: str | None = None
    """The command to run next, or null if there is none."""


class TimeToTarget(BaseModel):
    """How long a point took to train to `--target-return`, over several seeds.

    In the medians, a seed that missed the target counts as slower than every seed that reached it.
    """

    seconds: float | None
    """The median seconds to reach the target, or null if at least half of the seeds missed it."""
    samples: float | None
    """The median samples to reach the target, or null if at least half of the seeds missed it."""
    policy_lag: float
    """The mean policy lag of the training runs, in policy versions."""
    missed_seeds: list[int]
    """The seeds that did not reach the target."""
    failed_seeds: list[int] = []
    """The missed seeds whose training failed with an error, and which have no entry in `runs`."""
    runs: list[Training]
    """The training run of each seed that did not fail."""


class Point(Configuration):
    """One configuration of a sweep, and what was measured with it.

    Its figures are null until a repeat has finished. They are also null if the point failed,
    although it keeps its `repeats` and `time_to_target`.
    """

    rollout_length: int
    """The steps that each env copy takes in one rollout."""
    sizing: Sizing | None = None
    """The sizes that a forecast needs (the lag bound, the batch and the bytes of the messages), or
    null for `measure` and in a result from a release that did not record them.
    """
    status: Literal["pending", "ok", "degraded", "failed"] = "pending"
    """Whether the point is `pending`, `ok`, `degraded` (a process was restarted or the cluster
    shrank) or `failed`.
    """
    error: str | None = None
    """Why the point failed, or null if it did not fail."""
    oversubscribed: bool = False
    """Whether CPU use reached 90% of a host's usable cores."""
    samples_per_second: Estimate | None = None
    """The distinct samples trained on per second."""
    collected_per_second: Estimate | None = None
    """The samples that the actors produced per second, whether used or not."""
    gradient_samples_per_second: Estimate | None = None
    """The rows that went through the optimiser per second, counting every epoch and reuse."""
    policy_lag: float | None = None
    """The mean policy lag that was achieved, in policy versions."""
    samples_per_insert: float | None = None
    """The rows that the learner drew for each sample used, as achieved."""
    cores_used: float | None = None
    """The number of cores in use during the median window."""
    gpu_utilization: float | None = None
    """The share of the windows' time that the GPU spent on updates, or null if no GPU was used."""
    episodes: int | None = None
    """The number of episodes that ended in the point's windows, each with a reset, or null if they
    were not counted.
    """
    episode_length: float | None = None
    """The mean length of those episodes, in steps, or null if none ended."""
    reset_share: float | None = None
    """The share of the actors' working time that went into resets, or null if the env is a tensor
    simulator.
    """
    steps_per_env: float | None = None
    """The steps that each env copy took in the median window."""
    correction: float | None = None
    """The median factor by which the env's time was scaled because the windows were too short to be
    typical, or null if they were within 5% of the long run.
    """
    env_steps_per_second: Estimate | None = None
    """The env steps per second when a step yields one sample for each of several agents, and
    otherwise null.
    """
    copies: CopyFigures | None = None
    """The step times and sample shares of the env copies over all windows, or null unless the
    vectorization is `threads` or `async` or the env has several agents.
    """
    inference: InferenceFigures | None = None
    """The inference server's figures over all windows, or null if the point had no server."""
    env_memory_bytes: int | None = None
    """The most memory that one actor's tensor simulator and rollout needed on their device, or null
    if it is unknown.
    """
    time: dict[RoleName, dict[Phase, float]] = {}
    """The share of each role's time in each phase; a role's shares add up to 1."""
    ledger: Ledger = Ledger()
    """The count of every sample over all repeats, including their warm-up."""
    restarts: int = 0
    """The number of times that a process was restarted after a fault."""
    recovery_seconds: float | None = None
    """The longest time from a fault until the lost process's replacement began, in seconds, or null
    if no process was replaced.
    """
    unsent_samples: int = 0
    """An upper bound on the samples that dead actors had collected but not delivered, which the
    ledger does not count.
    """
    hosts: dict[RoleName, list[str]] = {}
    """The addresses of the hosts on which each role ran."""
    bottleneck: Bottleneck | RoleName | None = None
    """What limits the rate (`env`, `inference`, `transport`, `replay`, `learner`, `policy_lag`,
    `cpu`, `straggler`, `vectorization` or `shards`).
    """
    verdict: Verdict | None = None
    """The evidence for the bottleneck and the advice."""
    speedup: float | None = None
    """The point's rate divided by that of the point with the fewest actors and the same envs per
    actor and variant.
    """
    efficiency: float | None = None
    """The speed-up divided by the factor by which the number of actors grew."""
    time_to_target: TimeToTarget | None = None
    """How long training took to reach the target, or null if the point was not trained to a
    `--target-return`.
    """
    repeats: list[Repeat] = []
    """The raw counts, timers, memory, device, faults and ledger of each window."""


class Recommendation(Configuration):
    """The point that a sweep recommends."""

    baseline_ratio: float | None = None
    """The point's median rate divided by the best single-process baseline's (below 1.05, the answer
    recommends one process instead), or null without a baseline.
    """


class Forecast(Configuration):
    """The predicted rate at an actor count."""

    cores: float | None = None
    """The total number of cores that the forecast assumes, or null if it records none."""
    samples_per_second: Estimate
    """The predicted samples per second, with an interval."""
    bottleneck: Bottleneck
    """What is predicted to limit the rate."""
    ceilings: dict[str, float]
    """The samples per second that each stage, such as `actors` or `learner`, would allow if nothing
    else limited it.
    """


class Backtest(BaseModel):
    """A check of the forecast model, which predicts the largest point from the smaller ones."""

    actors: int
    """The number of actors at the largest point."""
    forecast: float
    """The samples per second that were predicted for that point."""
    measured: float
    """The samples per second that were measured at that point."""


class Outlook(BaseModel):
    """The assumptions, checks and remarks that accompany a sweep's forecasts."""

    backtest: Backtest | None = None
    """The check of the model on the largest point, or null if no check was possible."""
    assumptions: list[str] = []
    """What the forecasts assume, as sentences."""
    declined: list[str] = []
    """The reason for each requested actor count that has no forecast, as sentences."""
    what_if: list[str] = []
    """What other hardware is predicted to achieve, as sentences."""


class SweepResult(RunResult):
    """The result of `sweep`, which measures throughput at several configurations."""

    kind: Literal["sweep"] = "sweep"
    """Always `sweep`."""
    points: list[Point]
    """The configurations of the sweep, each with its figures."""
    baselines: list[Point] = []
    """The same work done by one actor in a single process, once for each value of envs per actor.
    """
    survey: Survey | None = None
    """The timings of one copy of the first variant's env stepped alone, or null if no survey was
    made.
    """
    other_surveys: dict[str, Survey] = {}
    """The surveys of the variants that use a different env, by the variant's name."""
    usual_sizes: dict[str, int | None] = {}
    """The usual values of the sizes that `--budget` made smaller. Plans and advice use these."""
    queueing: Queueing | None = None
    """The delay when actors step at the same instant, or null unless it was measured for a
    forecast.
    """
    link: Link | None = None
    """The network's round trip and bandwidth, or null unless they were measured for a forecast."""
    recommendation: Recommendation | None = None
    """The best of the points, or null if no point has figures or the variants differ in the
    learning problem.
    """
    forecast: list[Forecast] = []
    """The prediction for each actor count given to `--forecast`."""
    outlook: Outlook = Outlook()
    """The assumptions, checks and remarks that accompany the forecasts."""
