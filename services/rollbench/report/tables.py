"""What a result's tables say, for the terminal and the HTML page to lay out."""

from dataclasses import astuple, dataclass, field

from rollbench.analysis.recommendation import median
from rollbench.core.ledger import Ledger
from rollbench.core.measurements import Training
from rollbench.report.answer import recommended_point
from rollbench.results.common import Estimate, Role
from rollbench.results.figures import (
    ABSENT,
    configuration,
    counted,
    duration,
    figure,
    fixed,
    interval,
)
from rollbench.results.micro import MicroResult
from rollbench.results.profile import ProfileResult
from rollbench.results.store import Stored
from rollbench.results.sweep import Point, SweepResult
from rollbench.results.training import TrainResult

POINT_HEADING = "actors × envs"
_LEDGER_HEADINGS = ["collected", "used", "dropped", "lost", "pending"]


@dataclass(frozen=True)
class Table:
    """Plain text throughout. The first column names the row."""

    title: str
    headings: list[str]
    rows: list[list[str]]
    notes: list[str] = field(default_factory=list)
    words: frozenset[int] = frozenset({0})  # columns that align left; figures align right
    emphasis: int | None = None  # a row
    ragged: bool = False  # the last column is free text, and may run over the line


def heading(result: Stored) -> str:
    config = result.config
    title = f"{str(config.get('algo', '')).upper()} on {config.get('env', '')}"
    title = {"micro": "Micro-benchmarks", "profile": f"Profile of {title}"}.get(result.kind, title)
    return f"{title}: {config['label']}" if config.get("label") else title


def named_points(result: SweepResult) -> list[tuple[str, Point]]:
    """Every row of a sweep: the baselines, then each envs-per-actor series by actor count."""
    points = sorted(result.points, key=lambda point: (point.envs_per_actor, point.actors))
    return [(f"1 process × {point.envs_per_actor}", point) for point in result.baselines] + [
        (f"{point.actors} × {point.envs_per_actor}", point) for point in points
    ]


def throughput(result: SweepResult) -> Table:
    named = named_points(result)
    rows = []
    for name, point in named:
        name += " *" * point.oversubscribed + " !" * (point.status == "degraded")
        if point.status == "failed" or point.samples_per_second is None:
            rows.append([name, "failed" if point.status == "failed" else "pending", *[""] * 5])
            continue
        rows.append(
            [
                name,
                figure(point.samples_per_second.median),
                interval(point.samples_per_second),
                ABSENT if point.speedup is None else f"{point.speedup:.2f}×",
                fixed(point.efficiency, ".0%"),
                fixed(point.policy_lag, ".1f"),
                (point.bottleneck or ABSENT).replace("_", " "),
            ]
        )
    notes = []
    if any(point.oversubscribed for _, point in named):
        notes.append("* oversubscribed: CPU use reached 90% of the usable cores")
    if any(point.status == "degraded" for _, point in named):
        notes.append("! degraded: a process was restarted, or the cluster shrank")
    chosen = recommended_point(result)
    return Table(
        "Throughput",
        [POINT_HEADING, "samples/s", "95% interval", "speed-up", "effic.", "lag", "bottleneck"],
        rows,
        notes,
        words=frozenset({0, 6}),
        emphasis=next((row for row, (_, point) in enumerate(named) if point is chosen), None),
    )


def work(result: SweepResult) -> Table:
    headings = [POINT_HEADING, "collected/s", "gradient/s", "samples/insert", "rollout", "cores"]
    named = [(name, point) for name, point in named_points(result) if _has_figures(point)]
    rows = [
        [
            name,
            _median(point.collected_per_second),
            _median(point.gradient_samples_per_second),
            figure(point.samples_per_insert),
            f"{point.rollout_length:,}",
            fixed(point.cores_used, ".1f"),
        ]
        for name, point in named
    ]
    if any(point.gpu_utilization is not None for _, point in named):
        headings.append("GPU")
        for row, (_, point) in zip(rows, named, strict=True):
            row.append(fixed(point.gpu_utilization, ".0%"))
    if result.frames_per_sample > 1:
        headings.append("frames/s")
        for row, (_, point) in zip(rows, named, strict=True):
            row.append(figure(median(point) * result.frames_per_sample))
    return Table("Work", headings, rows)


def episodes(result: SweepResult) -> Table:
    rows = [
        [
            name,
            f"{point.episodes:,}",
            figure(point.episode_length),
            fixed(point.reset_share, ".0%"),
            figure(point.steps_per_env),
        ]
        for name, point in named_points(result)
        if _has_figures(point) and point.episodes is not None
    ]
    headings = [POINT_HEADING, "ended", "mean steps", "time in resets", "window, steps per env"]
    return Table("Episodes", headings, rows)


def ledger(result: SweepResult | TrainResult) -> Table:
    if isinstance(result, SweepResult):
        ledgers = [(name, point.ledger) for name, point in named_points(result)]
        trials = sum(each.steps for each in (result.survey, result.queueing) if each)
    else:
        trials = 0
        ledgers = [("samples", result.training.ledger)] if result.training else []
    ledgers = [(name, each) for name, each in ledgers if each != Ledger()]
    return Table(
        "Ledger",
        [POINT_HEADING if isinstance(result, SweepResult) else "", *_LEDGER_HEADINGS],
        [[name, *(f"{count:,}" for count in astuple(each))] for name, each in ledgers],
        [f"The ledger does not balance at {name}." for name, each in ledgers if not each.balanced]
        + [f"Trials of the env alone took {trials:,} more steps."] * bool(trials),
    )


def restarts(result: SweepResult) -> Table:
    rows = [
        [name, f"{point.restarts:,}", duration(point.recovery_seconds), f"{point.unsent_samples:,}"]
        for name, point in named_points(result)
        if point.restarts
    ]
    return Table(
        "Restarts",
        [POINT_HEADING, "restarts", "longest recovery", "unsent samples"],
        rows,
        ["Unsent samples are an upper bound on the dead actors' steps, outside the ledger."],
    )


def hosts(result: SweepResult) -> Table:
    """Empty when everything ran on one host."""
    named = [(name, point.hosts) for name, point in named_points(result) if point.hosts]
    several = len({host for _, roles in named for each in roles.values() for host in each}) > 1
    roles: tuple[Role, ...] = ("actors", "replay", "learner")
    rows = [[name, *(", ".join(on.get(role, [])) for role in roles)] for name, on in named]
    return Table("Hosts", [POINT_HEADING, *roles], rows * several, words=frozenset(range(4)))


def time_to_target(result: SweepResult) -> Table:
    rows = []
    for name, point in named_points(result):
        if target := point.time_to_target:
            seeds = len(target.runs) + len(target.failed_seeds)
            rows.append(
                [
                    name,
                    "not reached" if target.seconds is None else figure(target.seconds),
                    figure(target.samples),
                    f"{target.policy_lag:.1f}",
                    f"{seeds - len(target.missed_seeds)} of {seeds}",
                ]
            )
    headings = [POINT_HEADING, "seconds", "samples", "policy lag", "seeds arrived"]
    return Table("Time to target", headings, rows)


def forecast(result: SweepResult) -> Table:
    stages = list(dict.fromkeys(stage for each in result.forecast for stage in each.ceilings))
    ceilings = [f"{stage.replace('_', ' ')} ceiling" for stage in stages]
    return Table(
        "Forecast",
        [POINT_HEADING, "samples/s", "interval", "bottleneck", *ceilings],
        [
            [
                f"{each.actors} × {each.envs_per_actor}",
                figure(each.samples_per_second.median),
                interval(each.samples_per_second),
                each.bottleneck.replace("_", " "),
                *(figure(each.ceilings.get(stage)) for stage in stages),
            ]
            for each in result.forecast
        ],
        words=frozenset({0, 3}),
    )


def errors(result: Stored) -> list[tuple[str, str]]:
    """What failed, and its message. Points that failed alike share an entry."""
    failed: dict[str, list[str]] = {}
    if isinstance(result, SweepResult):
        for point in result.baselines:
            if point.error:
                name = f"1 process × {counted(point.envs_per_actor, 'env')}"
                failed.setdefault(point.error, []).append(name)
        for point in result.points:
            if point.error:
                failed.setdefault(point.error, []).append(configuration(point))
    elif isinstance(result, MicroResult | ProfileResult):
        for case in result.cases:
            if case.error:
                failed.setdefault(case.error, []).append(f"{case.suite} ({case.name})")
    if result.error:
        failed.setdefault(result.error, ["The run"])
    return [(", ".join(names), message) for message, names in failed.items()]


def training_summary(result: TrainResult) -> list[str]:
    """The closing lines of a training run."""
    lines = []
    run = result.training
    if result.status != "complete":
        outcome = {"running": "has not finished", "interrupted": "was interrupted"}
        lines.append(
            f"Training {outcome.get(result.status, 'failed')}, after {result.samples:,} samples."
        )
    elif run is None:
        lines.append(f"Trained on {result.samples:,} samples.")
    if evaluation := result.evaluation or (run.evaluation if run else None):
        lines.append(
            f"Mean return {evaluation.mean_return:,.1f} ± {evaluation.std_return:,.1f} "
            f"over {counted(evaluation.episodes, 'episode')}.{_target(result)}"
        )
    if run:
        lines += _training_cost(run)
        lines += [f"Actor {fault.actor} was lost: {fault.summary}" for fault in run.faults]
    return lines


def _target(result: TrainResult) -> str:
    if result.training is None or result.training.reached_target is None:
        return ""
    wanted = result.config.get("target_return")
    target = f"The target of {wanted:,g}" if isinstance(wanted, int | float) else "The target"
    return f" {target} was {'reached' if result.training.reached_target else 'not reached'}."


def _training_cost(run: Training) -> list[str]:
    speed = f": {figure(run.samples / run.seconds)} samples/s" if run.seconds > 0 else ""
    return [
        f"Trained on {run.samples:,} samples in {figure(run.seconds)} s{speed}, "
        f"with {figure(run.evaluation_seconds)} s of evaluation included.",
        f"{counted(run.updates, 'update')} on {run.device.name or run.device.device}, at a policy "
        f"lag of {run.policy_lag:.1f} and {figure(run.samples_per_insert)} samples per insert.",
        *([f"The learner ran on the CPU: {why}."] if (why := run.device.cpu_reason) else []),
    ]


def _has_figures(point: Point) -> bool:
    return point.status != "failed" and point.samples_per_second is not None


def _median(estimate: Estimate | None) -> str:
    return figure(estimate.median if estimate else None)
