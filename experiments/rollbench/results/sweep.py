"""The contents of a sweep's result.json."""

from typing import Literal

from pydantic import BaseModel

from rollbench.core.metrics.ledger import Ledger
from rollbench.core.metrics.measurements import CopyFigures, Repeat, Training
from rollbench.core.metrics.sizing import Sizing
from rollbench.core.metrics.survey import Link, Queueing, Survey
from rollbench.core.metrics.timers import Phase
from rollbench.results.common import Configuration, Estimate, Role, RunResult

Bottleneck = Literal[
    "env", "inference", "transport", "replay", "learner", "policy_lag", "cpu", "straggler"
]


class Verdict(BaseModel):
    evidence: str
    advice: str


class TimeToTarget(BaseModel):
    """Medians over all seeds, where one that never arrived counts as slower than any that did.

    They are None when that leaves no finite median.
    """

    seconds: float | None
    samples: float | None
    policy_lag: float
    missed_seeds: list[int]
    failed_seeds: list[int] = []  # those of the missed ones whose run broke, and has no record
    runs: list[Training]


class Point(Configuration):
    """Its figures are None until a repeat has finished, and if it failed."""

    rollout_length: int
    sizing: Sizing | None = None
    status: Literal["pending", "ok", "degraded", "failed"] = "pending"
    error: str | None = None
    oversubscribed: bool = False
    samples_per_second: Estimate | None = None
    collected_per_second: Estimate | None = None
    gradient_samples_per_second: Estimate | None = None
    policy_lag: float | None = None
    samples_per_insert: float | None = None
    cores_used: float | None = None
    gpu_utilization: float | None = None
    episodes: int | None = None  # that ended in its windows, each with a reset
    episode_length: float | None = None  # their mean, in steps
    reset_share: float | None = None  # of the actors' working time
    steps_per_env: float | None = None  # in the median window
    correction: float | None = None  # the median of its repeats', if the windows fell short
    env_steps_per_second: Estimate | None = None  # where a step gives a sample for each agent
    copies: CopyFigures | None = None  # over all its windows
    time: dict[Role, dict[Phase, float]] = {}  # each role's shares add up to 1
    ledger: Ledger = Ledger()
    restarts: int = 0
    recovery_seconds: float | None = None  # the longest
    unsent_samples: int = 0  # at most this many steps of dead actors are outside the ledger
    hosts: dict[Role, list[str]] = {}
    bottleneck: Bottleneck | Role | None = None
    verdict: Verdict | None = None
    speedup: float | None = None  # over the fewest actors with the same envs per actor
    efficiency: float | None = None  # speedup ÷ the factor by which actors grew
    time_to_target: TimeToTarget | None = None
    repeats: list[Repeat] = []


class Recommendation(Configuration):
    baseline_ratio: float | None = None  # its median over the best single-process median


class Forecast(Configuration):
    cores: float | None = None  # in all
    samples_per_second: Estimate
    bottleneck: Bottleneck
    ceilings: dict[str, float]  # samples per second that "actors", "learner", ... each allow


class Backtest(BaseModel):
    """The largest point, forecast from the smaller ones."""

    actors: int
    forecast: float
    measured: float


class Outlook(BaseModel):
    """What goes with the forecasts."""

    backtest: Backtest | None = None
    assumptions: list[str] = []
    declined: list[str] = []  # why an actor count that was asked for has no forecast
    what_if: list[str] = []  # what other hardware would give


class SweepResult(RunResult):
    kind: Literal["sweep"] = "sweep"
    points: list[Point]
    baselines: list[Point] = []  # one process and one collector, for each envs_per_actor
    survey: Survey | None = None  # of the first variant's env
    other_surveys: dict[str, Survey] = {}  # by variant, where its env is another
    queueing: Queueing | None = None  # this and the link are measured for a forecast only
    link: Link | None = None
    recommendation: Recommendation | None = None
    forecast: list[Forecast] = []
    outlook: Outlook = Outlook()
