"""Builds a sweep's tables, which the terminal and the HTML page both show."""

from rollbench.analysis.recommendation import compares_actor_counts, median
from rollbench.report.view import TextTable
from rollbench.report.views.run import copies_table, ledger_table
from rollbench.report.views.sweep_answer import on_cores, recommended_point
from rollbench.results.common import Configuration, Estimate
from rollbench.results.figures import ABSENT, duration, figure, fixed, interval, size, varied
from rollbench.results.sweep import Point, SweepResult

POINT_HEADING = "actors × envs"


def named_points(result: SweepResult) -> list[tuple[str, Point]]:
    """Return each point with its row's name: the baselines, then each series by actor count."""
    variants = list(dict.fromkeys(point.variant for point in result.points))
    points = sorted(result.points, key=lambda p: (variants.index(p.variant), *p.key[1::-1]))
    return [(varied(f"1 process × {p.envs_per_actor}", p), p) for p in result.baselines] + [
        (short_name(point), point) for point in points
    ]


def short_name(point: Configuration) -> str:
    return varied(f"{point.actors} × {point.envs_per_actor}", point)


def throughput(result: SweepResult) -> TextTable:
    named = named_points(result)
    one_count = not compares_actor_counts(result.points)
    rows = []
    for name, point in named:
        name += " *" * point.oversubscribed + " !" * (point.status == "degraded")
        if not _has_figures(point):
            rows.append([name, "failed" if point.status == "failed" else "pending", *[""] * 5])
            continue
        rows.append(
            [
                name,
                _median(point.samples_per_second),
                interval(point.samples_per_second),
                ABSENT if point.speedup is None or one_count else f"{point.speedup:.2f}×",
                fixed(None if one_count else point.efficiency, ".0%"),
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
    return TextTable(
        "Throughput",
        [POINT_HEADING, "samples/s", "95% interval", "speed-up", "effic.", "lag", "bottleneck"],
        rows,
        notes,
        text_columns=frozenset({0, 6}),
        highlighted_row=next(
            (row for row, (_, point) in enumerate(named) if point is chosen), None
        ),
    )


def work(result: SweepResult) -> TextTable:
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
    table, points = TextTable("Work", headings, rows), [point for _, point in named]
    if any(point.gpu_utilization is not None for point in points):
        table.add_column("GPU", [fixed(point.gpu_utilization, ".0%") for point in points])
    if (frames := result.frames_per_sample) > 1:
        table.add_column("frames/s", [figure(median(point) * frames) for point in points])
    if any(point.env_steps_per_second for point in points):
        table.add_column("env steps/s", [_median(point.env_steps_per_second) for point in points])
    return table


def memory(result: SweepResult) -> TextTable:
    """Tabulate the memory at each size. The table has rows only for a tensor simulator."""
    rows = [
        [name, point.sizing.env_device or ABSENT, size(point.env_memory_bytes)]
        for name, point in named_points(result)
        if _has_figures(point) and point.sizing and point.env_memory_bytes
    ]
    return TextTable("Memory", [POINT_HEADING, "device", "an actor's envs and rollout"], rows)


def inference(result: SweepResult) -> TextTable:
    rows = [
        [name, figure(each.batch_rows), duration(each.queue_seconds), f"{each.busy_share:.0%}"]
        for name, point in named_points(result)
        if (each := point.inference)
    ]
    headings = [POINT_HEADING, "mean batch, rows", "mean queue time", "busy"]
    notes = ["A lone actor needs no server, because it runs the network on the same device itself."]
    direct = any(p.sizing and p.sizing.inference == "direct" for p in result.points)
    return TextTable("Inference server", headings, rows, notes if rows and direct else [])


def copies(result: SweepResult) -> TextTable:
    named = {name: point.copies for name, point in named_points(result) if point.copies}
    return copies_table(POINT_HEADING, named)


def episodes(result: SweepResult) -> TextTable:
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
    return TextTable("Episodes", headings, rows)


def ledger(result: SweepResult) -> TextTable:
    table = ledger_table(POINT_HEADING, {name: p.ledger for name, p in named_points(result)})
    others = {
        each.seconds: each for each in result.other_surveys.values()
    }  # Count each survey once.
    if trials := sum(e.steps for e in (result.survey, *others.values(), result.queueing) if e):
        table.notes.append(f"Trials of the env alone took {trials:,} more steps.")
    return table


def restarts(result: SweepResult) -> TextTable:
    rows = [
        [name, f"{point.restarts:,}", duration(point.recovery_seconds), f"{point.unsent_samples:,}"]
        for name, point in named_points(result)
        if point.restarts
    ]
    return TextTable(
        "Restarts",
        [POINT_HEADING, "restarts", "longest recovery", "unsent samples"],
        rows,
        ["Unsent samples: at most this many steps of dead actors are missing from the ledger."],
    )


def hosts(result: SweepResult) -> TextTable:
    """Tabulate where each role ran. The table has no rows if everything ran on one host."""
    named = [(name, point.hosts) for name, point in named_points(result) if point.hosts]
    several = len({host for _, roles in named for each in roles.values() for host in each}) > 1
    roles = list(dict.fromkeys(role for _, on in named for role in on))
    rows = [[name, *(", ".join(on.get(role, [])) for role in roles)] for name, on in named]
    headings = [POINT_HEADING, *roles]
    return TextTable(
        "Hosts", headings, rows * several, text_columns=frozenset(range(len(headings)))
    )


def time_to_target(result: SweepResult) -> TextTable:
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
    headings = [POINT_HEADING, "seconds", "samples", "policy lag", "seeds on target"]
    return TextTable("Time to target", headings, rows)


def forecast(result: SweepResult) -> TextTable:
    stages = list(dict.fromkeys(stage for each in result.forecast for stage in each.ceilings))
    ceilings = [f"{stage.replace('_', ' ')} ceiling" for stage in stages]
    return TextTable(
        "Forecast",
        [POINT_HEADING, "samples/s", "interval", "bottleneck", *ceilings],
        [
            [
                short_name(each) + on_cores(result, each),
                figure(each.samples_per_second.median),
                interval(each.samples_per_second),
                each.bottleneck.replace("_", " "),
                *(figure(each.ceilings.get(stage)) for stage in stages),
            ]
            for each in result.forecast
        ],
        text_columns=frozenset({0, 3}),
    )


def _has_figures(point: Point) -> bool:
    return point.status != "failed" and point.samples_per_second is not None


def _median(estimate: Estimate | None) -> str:
    return figure(estimate.median if estimate else None)
