"""Computes a point's summary figures from its raw repeats and training runs."""

import math
from itertools import zip_longest
from statistics import fmean, median

from rollbench.analysis.recommendation import measured
from rollbench.analysis.recommendation import median as median_rate
from rollbench.analysis.statistics import estimate
from rollbench.core.metrics.coverage import TOLERANCE
from rollbench.core.metrics.ledger import Ledger
from rollbench.core.metrics.measurements import CopyFigures, Repeat, Training
from rollbench.core.metrics.timers import Usage
from rollbench.results.figures import configuration
from rollbench.results.inference import InferenceFigures
from rollbench.results.sweep import Point, TimeToTarget
from rollbench.runtime.roles import ACTORS, INFERENCE, ROLES

OVERSUBSCRIBED = 0.9  # a host is out of cores once this share of them is in use
_WASTEFUL = 0.1  # dropping more than this share of the collected samples gets a warning


def usage_by_role(repeats: list[Repeat]) -> dict[str, Usage]:
    """Add up each role's timers over these repeats."""
    totals: dict[str, Usage] = {}
    for repeat in repeats:
        for role, usage in repeat.roles.items():
            totals[role] = totals.get(role, Usage()) + usage
    return totals


def add_repeat(point: Point, repeat: Repeat) -> None:
    """Add a repeat to a point, and recompute the point's figures from all of its repeats."""
    point.repeats.append(repeat)
    repeats = point.repeats
    faults = [fault for each in repeats for fault in each.faults]
    point.status = "degraded" if faults or point.status == "degraded" else "ok"
    point.restarts += len(repeat.faults)
    point.unsent_samples = sum(fault.unsent_samples for fault in faults)
    recoveries = [fault.recovery_seconds for fault in faults if fault.recovery_seconds is not None]
    point.env_memory_bytes = max(each.env_memory_bytes or 0 for each in repeats) or None
    point.recovery_seconds = max(recoveries, default=None)
    point.hosts = {
        role.name: sorted({host.address for each in repeats for host in each.hosts_of(role.name)})
        for role in ROLES
        if role.name in repeat.roles
    }
    point.samples_per_second = estimate([each.samples_per_second for each in repeats])
    point.collected_per_second = estimate([each.collected_per_second for each in repeats])
    point.gradient_samples_per_second = estimate(
        [each.gradient_samples_per_second for each in repeats]
    )
    point.policy_lag = fmean(each.policy_lag for each in repeats)
    point.samples_per_insert = fmean(each.samples_per_insert for each in repeats)
    point.cores_used = median(each.cores_used for each in repeats)
    busiest = [each.busiest_host for each in repeats]
    point.oversubscribed = (
        median(host.cores_used / host.usable_cores for host in busiest) >= OVERSUBSCRIBED
    )
    if repeat.device.gpu_busy_seconds is not None:
        point.gpu_utilization = fmean(
            (each.device.gpu_busy_seconds or 0.0) / each.seconds for each in repeats
        )
    roles = usage_by_role(repeats)
    point.time = {
        role: {phase: usage.share(phase) for phase in usage.phases} for role, usage in roles.items()
    }
    point.inference = _inference_figures(roles.get(INFERENCE.name, Usage()))
    _add_episodes(point)
    _add_copies(point)
    point.ledger = sum((each.ledger for each in repeats), Ledger())


def _inference_figures(server: Usage) -> InferenceFigures | None:
    if not server.counts.get("batches"):
        return None
    return InferenceFigures(
        batch_rows=server.samples / server.counts["batches"],
        queue_seconds=server.counts["queue_seconds"] / server.counts["requests"],
        busy_share=server.busy / server.seconds,
    )


def _add_episodes(point: Point) -> None:
    repeats, copies = point.repeats, point.actors * point.envs_per_actor
    actors = Usage.total(each.actors for each in repeats)
    if not (point.sizing and point.sizing.env_device):  # there, resets are part of the steps
        point.reset_share = actors.share("reset") * actors.seconds / actors.busy
    point.steps_per_env = median(each.actors.samples for each in repeats) / copies
    correction = median(each.correction or 1.0 for each in repeats)
    point.correction = correction if abs(1 / correction - 1) > TOLERANCE else None
    if counted := [each for each in repeats if each.episodes is not None]:
        point.episodes = count = sum(each.episodes or 0 for each in counted)
        steps = sum(each.episode_steps or 0 for each in counted)
        point.episode_length = steps / count if count else None


def _add_copies(point: Point) -> None:
    if not (known := [(r.samples_per_second, r.copies) for r in point.repeats if r.copies]):
        return
    copies = [each for _, each in known]
    shares = zip_longest(*(each.shares for each in copies), fillvalue=0.0)
    point.copies = CopyFigures(
        shares=[fmean(each) for each in shares],
        samples_per_step=fmean(each.samples_per_step for each in copies),
        step_median=median(each.step_median for each in copies),
        step_p99=median(each.step_p99 for each in copies),
        step_slowest=max(each.step_slowest for each in copies),
        straggling=fmean(each.straggling for each in copies),
    )
    if point.copies.samples_per_step > 1:
        point.env_steps_per_second = estimate([rate / c.samples_per_step for rate, c in known])


def failed(point: Point, error: str) -> Point:
    """Return a failed copy of a point, which keeps its raw repeats but has no summary figures."""
    kept = (*point.identity(), "rollout_length", "sizing", "ledger", "restarts")
    kept += ("repeats", "time_to_target")
    return Point(status="failed", error=error, **{name: getattr(point, name) for name in kept})


def add_scaling(points: list[Point]) -> None:
    """Set each point's speed-up and efficiency, against the like point with the fewest actors."""
    fewest: dict[tuple[int, str], Point] = {}
    for point in measured(points):
        base = fewest.setdefault((point.envs_per_actor, point.variant), point)
        point.speedup = median_rate(point) / median_rate(base)
        point.efficiency = point.speedup * base.actors / point.actors


def add_training(point: Point, seed: int, training: Training | None) -> None:
    """Add a training run to a point's time to target.

    `training` is None for a run that failed, which counts as never having reached the target.
    """
    before = point.time_to_target
    runs = list(before.runs) if before else []
    broken = [each for each in (before.failed_seeds if before else []) if each != seed]
    if training is None:
        broken.append(seed)
    else:
        runs.append(training)
        if training.faults:
            point.status, point.restarts = "degraded", point.restarts + len(training.faults)
    arrived = [run for run in runs if run.reached_target]
    missed = [run.seed for run in runs if not run.reached_target] + broken
    seconds = median([run.seconds for run in arrived] + [math.inf] * len(missed))
    samples = median([run.samples for run in arrived] + [math.inf] * len(missed))
    point.time_to_target = TimeToTarget(
        seconds=seconds if math.isfinite(seconds) else None,
        samples=samples if math.isfinite(samples) else None,
        policy_lag=fmean([run.policy_lag for run in runs] or [0.0]),
        missed_seeds=sorted(missed),
        failed_seeds=broken,
        runs=runs,
    )


def run_warnings(points: list[Point], cuda_graph: bool) -> list[str]:
    """Warn of lost processes, of a GPU or CUDA graph that went unused, and of dropped samples."""
    found: dict[str, str] = {}
    for repeat in (repeat for point in points for repeat in point.repeats):
        for fault in repeat.faults:
            lost = "an actor" if fault.role == ACTORS.name else "a process"  # the cause names it
            found.setdefault(fault.kind, f"Lost {lost}: {fault.summary}")
        if cuda_graph and (reason := repeat.device.eager_reason):
            found.setdefault(reason, f"The GPU update ran eagerly, without a CUDA graph: {reason}")
        if reason := repeat.device.cpu_reason:
            found.setdefault(reason, f"The learner ran on the CPU: {reason}")
    warnings = list(found.values())
    for point in points:
        warnings += stale_warnings(point.ledger, f"the samples at {configuration(point)}")
    return warnings


def stale_warnings(ledger: Ledger, samples: str = "the samples") -> list[str]:
    """Warn if much of what was collected was dropped. The list is otherwise empty."""
    if ledger.dropped <= _WASTEFUL * ledger.collected:
        return []
    share = ledger.dropped / ledger.collected
    return [f"{share:.0%} of {samples} were too stale to train on. Raise --max-policy-lag."]
