"""Builders of synthetic results. Their figures are invented."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from rollbench.analysis.recommendation import recommend
from rollbench.analysis.statistics import estimate
from rollbench.config.settings import Settings
from rollbench.core.metrics.device import DeviceReport
from rollbench.core.metrics.ledger import Ledger
from rollbench.core.metrics.measurements import Evaluation, Training
from rollbench.results.common import Estimate, Machine
from rollbench.results.sweep import Forecast, Outlook, Point, SweepResult, TimeToTarget, Verdict
from rollbench.results.training import TrainResult

# Text that is markup in every output: spreadsheets, HTML, rich, mathtext, Markdown and terminals.
HOSTILE = (
    "=1+1 <script>alert(1)</script> [bold]x[/nope] :smile: $\\frac{$ a|b `c` "
    "[link](http://example.invalid) \x1b[2J\x9b\u202e\udcff\n# next"
)
LEARNER_BOUND = Verdict(
    evidence="The learner is the limit: busy 94% of the time, while actors wait 52%.",
    advice="Put the learner on a GPU.",
)
ENV_BOUND = Verdict(
    evidence="The environment is the limit: stepping takes 80% of the actors' time.",
    advice="Add actors.",
)
_LEDGER = Ledger(collected=412_345, used=400_000, dropped=345, lost=0, pending=12_000)


def around(median: float, spread: float = 0.01) -> list[float]:
    """Return five evenly spaced rates, of which the outer two are `spread` away from the median."""
    return [median * (1 + spread * step) for step in (-1, -0.5, 0, 0.5, 1)]


def point(actors: int, rates: float | Sequence[float], envs: int = 8, **fields: Any) -> Point:
    values = around(rates) if isinstance(rates, int | float) else list(rates)
    measured = {"status": "ok", "rollout_length": 64, "samples_per_second": estimate(values)}
    return Point(actors=actors, envs_per_actor=envs, **measured | fields)


def failed(actors: int, error: str = "the env crashed", envs: int = 8) -> Point:
    return Point(
        actors=actors, envs_per_actor=envs, rollout_length=64, status="failed", error=error
    )


def pending(actors: int, envs: int = 8) -> Point:
    return Point(actors=actors, envs_per_actor=envs, rollout_length=64)


def machine(**fields: Any) -> Machine:
    usual = {
        "hostname": "node1",
        "platform": "Linux-6.8-x86_64",
        "cpu": "Example CPU",
        "usable_cores": 8,
        "memory_bytes": 32 * 2**30,
        "gpus": [],
        "versions": {"python": "3.11.9", "rollbench": "0.1.0", "torch": "2.13.0"},
        "commit": "abc1234",
    }
    return Machine(**usual | fields)


def _run(config: dict[str, Any] | None, fields: dict[str, Any]) -> dict[str, Any]:
    return {
        "status": "complete",
        "started_at": datetime(2026, 1, 2, 3, 4, tzinfo=UTC),
        "config": Settings.parse({"env": "CartPole-v1"}).model_dump(mode="json") | (config or {}),
        "machine": machine(),
        "threads": {"actors": 1, "replay": 1, "learner": 1},
    } | fields


def sweep(
    *points: Point,
    baselines: Sequence[Point] = (),
    config: dict[str, Any] | None = None,
    **fields: Any,
) -> SweepResult:
    recommendation, _ = recommend(list(points), list(baselines))
    fields = {"recommendation": recommendation} | fields
    return SweepResult(points=list(points), baselines=list(baselines), **_run(config, fields))


def training(seed: int = 0, seconds: float = 10.0, final: float = 480.0) -> Training:
    curve = [
        Evaluation(final * (step / 8) ** 2, 12.0, 100, step * 10_000, seconds * step / 8)
        for step in range(1, 9)
    ]
    return Training(
        seed=seed,
        samples=80_000,
        seconds=seconds,
        evaluation_seconds=1.5,
        evaluation_steps=50_000,
        updates=39,
        reached_target=final >= 475,
        evaluation=curve[-1],
        curve=curve,
        policy_lag=1.5,
        samples_per_insert=1.0,
        device=DeviceReport("cpu", threads=1),
        ledger=Ledger(collected=82_000, used=80_000, pending=2_000),
    )


def train(final: float = 480.0, config: dict[str, Any] | None = None, **fields: Any) -> TrainResult:
    run = training(final=final)
    fields = {"samples": run.samples, "evaluation": run.evaluation, "training": run} | fields
    fields.setdefault("curve", run.curve if fields["training"] else [])
    return TrainResult(**_run({"target_return": 475.0} | (config or {}), fields))


def to_target(seconds: float | None, missed: Sequence[int] = ()) -> TimeToTarget:
    runs = [
        training(seed, (seconds or 30) * (0.9 + seed / 10), 300 if seed in missed else 480 + seed)
        for seed in range(3)
    ]
    return TimeToTarget(
        seconds=seconds,
        samples=80_000 if seconds else None,
        policy_lag=1.5,
        missed_seeds=list(missed),
        runs=runs,
    )


def forecast(actors: int, median: float) -> Forecast:
    return Forecast(
        actors=actors,
        envs_per_actor=8,
        samples_per_second=Estimate(median=median, low=median * 0.88, high=median * 1.07),
        bottleneck="learner",
        ceilings={"actors": actors * 12_000, "learner": median, "replay": 900_000},
    )


def full_sweep(scale: float = 1.0, config: dict[str, Any] | None = None) -> SweepResult:
    """Return a sweep that the learner limits at 4 actors, with data for every part of a report."""
    points = []
    for actors, rate in {1: 12_000, 2: 23_500, 4: 41_200, 8: 41_900}.items():
        acting, learning = rate / (12_200 * actors), rate / 44_500
        points.append(
            point(
                actors,
                around(rate * scale, 0.02),
                collected_per_second=estimate(around(rate * scale * 1.02)),
                gradient_samples_per_second=estimate(around(rate * scale * 4)),
                policy_lag=actors * 0.45,
                samples_per_insert=1.0,
                cores_used=min(7.6, actors + 0.9),
                oversubscribed=actors == 8,
                speedup=rate / 12_000,
                efficiency=rate / 12_000 / actors,
                bottleneck="learner" if actors > 2 else "env",
                verdict=LEARNER_BOUND if actors > 2 else ENV_BOUND,
                ledger=_LEDGER,
                time={
                    "actors": {
                        "env_step": 0.75 * acting,
                        "reset": 0.03 * acting,
                        "inference": 0.17 * acting,
                        "transport": 0.05 * acting,
                        "blocked": 1 - acting,
                    },
                    "replay": {"replay": 0.1 * learning, "blocked": 1 - 0.1 * learning},
                    "learner": {"update": learning, "blocked": 1 - learning},
                },
                time_to_target=to_target(320_000 / rate, [2] if actors == 8 else []),
            )
        )
    return sweep(
        *points,
        failed(12, "RuntimeError: out of memory"),
        baselines=[point(1, 13_300 * scale, ledger=_LEDGER)],
        config={"target_return": 475.0} | (config or {}),
        forecast=[forecast(16, 42_500 * scale), forecast(64, 43_000 * scale)],
        outlook=Outlook(
            what_if=["With a learner 5× as fast, 20 actors would pay."],
            assumptions=["The forecast assumes a core for each actor."],
        ),
        warnings=["The run was noisy."],
    )


def hostile_sweep() -> SweepResult:
    """Return a sweep with `HOSTILE` in every text that a user or their env can supply."""
    result = full_sweep(config={"env": HOSTILE, "label": HOSTILE, "env_kwargs": {"k": HOSTILE}})
    result.points[-1].error = result.error = HOSTILE
    result.warnings.append(HOSTILE)
    result.machine = machine(hostname=HOSTILE, cpu=HOSTILE, gpus=[HOSTILE], commit=HOSTILE)
    return result
