"""Computes the rates and bottleneck verdicts of `measure`, which times a user's own trainer."""

from statistics import fmean, median

from rollbench.analysis.recommendation import measured, recommend
from rollbench.analysis.statistics import estimate
from rollbench.analysis.summary import OVERSUBSCRIBED, add_scaling
from rollbench.core.errors import BadInput
from rollbench.results.figures import configuration, joined
from rollbench.results.measure import CommandRun, MeasuredPoint, MeasureResult, TrainerLimit
from rollbench.results.store import Stored
from rollbench.results.sweep import Point, SweepResult, Verdict


def add_run(point: MeasuredPoint, run: CommandRun, cores: float) -> None:
    """Add one run of the trainer's command to a point, and update its statistics and verdict."""
    point.runs.append(run)
    runs, point.status = point.runs, "ok"
    point.samples_per_second = estimate([each.steps / each.seconds for each in runs])
    point.collected_per_second = point.samples_per_second
    point.cores_used = median(each.cores_used for each in runs)
    point.oversubscribed = point.cores_used >= OVERSUBSCRIBED * cores
    gpus = [each.gpu_utilization for each in runs if each.gpu_utilization is not None]
    point.gpu_utilization = fmean(gpus) if gpus else None
    point.episodes = sum(each.episodes for each in runs)
    step, reset = fmean(each.step_share for each in runs), fmean(each.reset_share for each in runs)
    point.time = {"actors": {"env_step": step, "reset": reset}}
    point.bottleneck, point.verdict = _judge(point, step + reset, cores)


def outside_share(point: Point) -> float:
    """Return the fraction of time that env-stepping threads spend outside `step` and `reset`."""
    return max(0.0, 1 - sum(point.time["actors"].values()))


def by_variant(result: MeasureResult) -> list[list[Point]]:
    variants = dict.fromkeys(point.variant for point in result.points)
    return [[point for point in result.points if point.variant == each] for each in variants]


def conclude(result: MeasureResult) -> None:
    """Fill in the scaling efficiency, recommendation and warnings of a `measure` result.

    If the result has several variants, none is recommended, because a faster one may learn less.
    """
    add_scaling(list(result.points))
    choices = [recommend(points, []) for points in by_variant(result)]
    result.recommendation = choices[0][0] if len(choices) == 1 else None
    doubts: dict[str, dict[str, None]] = {}
    for point in result.points:
        for doubt in (doubt for run in point.runs for doubt in run.doubts):
            doubts.setdefault(doubt, {})[configuration(point)] = None
    result.warnings = [
        f"At {joined(list(names))}, {doubt}. Raise --max-seconds, or let the command run longer."
        for doubt, names in doubts.items()
    ]
    result.warnings += dict.fromkeys(warning for _, warnings in choices for warning in warnings)


def set_beside(one: Stored, other: Stored) -> MeasureResult:
    """Return a `measure` result with a sweep attached, so that one report can show both.

    The two results may be given in either order.
    """
    result, sweep = sorted((one, other), key=lambda each: each.kind)
    if not (isinstance(result, MeasureResult) and type(sweep) is SweepResult):
        raise BadInput(
            f"--beside needs a measure and a sweep result, not {one.kind} and {other.kind}"
        )
    if not measured(sweep.points):
        raise BadInput("--beside needs a sweep with at least one measured point, and this has none")
    return result.model_copy(update={"beside": sweep})


def _judge(point: MeasuredPoint, in_env: float, cores: float) -> tuple[TrainerLimit, Verdict]:
    """Decide whether the env, the machine's cores or the trainer itself limits its throughput."""
    paused = fmean(each.paused_share for each in point.runs)
    shares = f"a thread that steps envs spends {in_env:.0%} of its time in step and reset"
    shares += f", and for {paused:.0%} of the time no env is stepping" * (paused >= 0.05)
    if in_env >= 0.5 and not point.oversubscribed:
        advice = "Step more envs at once, in processes of their own, or make the env faster."
        return "env", Verdict(evidence=f"The environment is the limit: {shares}.", advice=advice)
    if point.oversubscribed and paused < 0.5:
        evidence = (
            f"This machine is out of cores: the command uses {point.cores_used:.1f} of {cores:g} "
            "cores; "
            f"{shares}."
        )
        return "cpu", Verdict(evidence=evidence, advice="More workers need more cores.")
    advice = (
        "Pauses in env stepping are most often the trainer's updates, which more workers will not "
        "shorten."
        if paused >= 0.5
        else "The time outside the env goes to the trainer's inference, updates and communication, "
        "which rollbench cannot tell apart."
    )
    return "trainer", Verdict(evidence=f"The trainer is the limit: {shares}.", advice=advice)
