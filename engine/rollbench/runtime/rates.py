"""Computes a repeat's rates and timings from the counters at the start and end of its window."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from rollbench.core.data.env_counts import quantile
from rollbench.core.data.messages import CpuReading, Host, Snapshot
from rollbench.core.metrics.coverage import TOLERANCE, Coverage
from rollbench.core.metrics.device import DeviceReport
from rollbench.core.metrics.ledger import Ledger
from rollbench.core.metrics.measurements import CopyFigures, HostLoad, Repeat
from rollbench.core.metrics.timers import Phase, Usage
from rollbench.runtime.learning import LearnerSession
from rollbench.runtime.progress import Totals
from rollbench.runtime.resources import read_cpu

_ACTOR_BOUND = 0.8  # at this share of the rate that the actors can sustain, they are the limit
_NEGLIGIBLE = 0.005  # a smaller correction to the env's time, as a share, is not applied


@dataclass(frozen=True)
class Edge:
    """The counters of every role at the start or the end of a window."""

    time: float
    totals: Totals
    delivered: float  # the samples trained on, and those that wait in the table
    learner: Usage
    host_cpu: CpuReading
    device: DeviceReport
    others: Callable[[], Snapshot]

    @classmethod
    def of(cls, run: LearnerSession, backlog: float) -> "Edge":
        return cls(
            run.timer.clock(),
            run.totals,
            run.totals.trained + backlog,
            run.timer.usage(run.totals.trained),
            read_cpu(run.source.host.cores),
            run.learner.report(),
            run.source.snapshot(),
        )


def between(
    opening: Edge, closing: Edge, run: LearnerSession, lag_max: int, coverage: Coverage | None
) -> Repeat:
    """Compute the figures of the window between two edges.

    A short window may hold more or fewer resets and pauses than the env has in the long run. With
    `coverage`, the env's time is scaled to its long-run mean, and the rates are corrected to match.
    """
    before, after = opening.others(), closing.others()
    start, end = opening.totals, closing.totals
    seconds, trained = closing.time - opening.time, end.trained - start.trained
    rows, used = end.rows - start.rows, end.used - start.used

    # Each actor is timed between its own hand-offs, so a rollout across an edge adds no error.
    collected, spans, cores = 0.0, {}, dict.fromkeys(after.latest.keys() - before.gone, 0.0)
    for actor in cores:
        span = after.latest[actor] - before.latest.get(actor, Usage())
        if span.samples:
            throughout = actor in before.latest and actor not in after.gone
            length = span.seconds if throughout else seconds
            collected += span.samples / length
            cores[actor] = span.cpu / length
        else:  # it sent nothing in the window, so its latest rollout stands for its timings
            span = after.latest[actor] - after.previous[actor]
        spans[actor] = span
    rate, correction = trained / seconds, None
    positions = run.job.steps_per_env(opening.delivered), run.job.steps_per_env(closing.delivered)
    per_sample = sum(map(_env_seconds, spans.values())) / sum(s.samples for s in spans.values())
    if coverage and abs((cost := coverage.cost_seen(*positions, per_sample)) - 1) > _NEGLIGIBLE:
        envs, correction = run.job.collector.envs, 1 / cost
        spans = {a: _long_run(s, after.latest[a].samples, envs, coverage) for a, s in spans.items()}
    actors = Usage.total(spans.values())
    sustainable = _sustainable(list(spans.values()), run)
    if correction:
        side_by_side = run.job.actors if run.source.parallel else 1
        missed = _env_seconds(actors) / actors.samples * (1 - cost) / side_by_side  # per sample
        corrected = 1 / max(1 / rate + missed, 1 / sustainable)
        # Where the actors have time to spare, a slower or faster env changes nothing.
        if not run.source.parallel or corrected >= _ACTOR_BOUND * sustainable:
            rate, collected = corrected, collected * corrected / rate

    learner, replay = closing.learner - opening.learner, after.replay - before.replay
    # CPU use by host: of our own roles, and of all programs, since those compete for its cores.
    home = run.source.host
    ours = {home: learner.cpu / seconds + replay.cpu / replay.seconds}
    everyone = {home: closing.host_cpu.cores_since(opening.host_cpu)}
    for actor, own in cores.items():
        host = after.hosts[actor]
        ours[host] = ours.get(host, 0.0) + own
        if actor in before.host_cpu:
            everyone.setdefault(host, after.host_cpu[actor].cores_since(before.host_cpu[actor]))
    other_roles: dict[str, Usage] = {}
    roles_on: dict[Host, set[str]] = {}
    for member, report in after.reported.items():
        earlier = before.reported.get(member)
        span = report.usage - earlier.usage if earlier else report.usage
        if span.seconds > 0:
            other_roles[member.role] = other_roles.get(member.role, Usage()) + span
            roles_on.setdefault(report.host, set()).add(member.role)
            cores_used = span.cpu / max(span.seconds, seconds)
            ours[report.host] = ours.get(report.host, 0.0) + cores_used
    placed = [after.hosts[actor] for actor in cores]
    hosts = [
        HostLoad(
            address=host.address,
            usable_cores=host.cores,
            cores_used=max(own, everyone.get(host, 0.0)),
            actors=placed.count(host),
            learner=host == home,
            machine=host.machine,
            cpus=host.cpus,
            threads_per_core=host.threads_per_core,
            other_roles=sorted(roles_on.get(host, ())),
        )
        for host, own in ours.items()
    ]

    device = closing.device
    if device.gpu_busy_seconds is not None:
        busy = device.gpu_busy_seconds - (opening.device.gpu_busy_seconds or 0.0)
        device = replace(device, gpu_busy_seconds=busy)
    if used:
        lag, reuse = (end.lag_sum - start.lag_sum) / used, rows / used
    else:  # one rollout's inserts outlasted the window, so only the whole run can tell
        lag, reuse = end.policy_lag, end.samples_per_insert(run.job.demand.prefill)
    return Repeat(
        seconds=seconds,
        updates=end.updates - start.updates,
        trained=trained,
        gradient_rows=rows * run.job.demand.passes,
        samples_per_second=min(rate, sustainable),
        collected_per_second=min(collected, sustainable),
        policy_lag=lag,
        max_policy_lag=lag_max,
        samples_per_insert=reuse,
        episode_return=after.episodes.mean_since(before.episodes),
        actors=actors,
        replay=replay,
        learner=learner,
        hosts=hosts,
        memory_bytes={},
        device=device,
        ledger=Ledger(),
        episodes=after.episodes.count - before.episodes.count,
        episode_steps=after.episodes.steps - before.episodes.steps,
        correction=correction,
        copies=copy_figures(before, after),
        other_roles=other_roles,
    )


def copy_figures(before: Snapshot | None, after: Snapshot) -> CopyFigures | None:
    """Summarise how evenly the env copies stepped since `before`, or since the run began.

    Returns None for envs that step one after another, for which the actors keep no such counts.
    """
    counts, busy = [], 0.0
    for actor, now in sorted(after.envs.items()):
        began = before is not None and actor in before.envs
        counts.append(now - before.envs[actor] if before and began else now)
        busy += after.latest[actor].busy - (before.latest[actor].busy if before and began else 0.0)
    if not any(each.samples.any() for each in counts):
        return None
    samples = np.concatenate([each.samples for each in counts])
    times = np.sum([each.step_times for each in counts], axis=0)
    return CopyFigures(
        (samples / samples.sum()).tolist(),
        float(samples.sum() / times.sum()),
        quantile(times, 0.5),
        quantile(times, 0.99),
        quantile(times, 1.0),
        sum(each.straggling for each in counts) / busy,
    )


def _sustainable(spans: list[Usage], run: LearnerSession) -> float:
    """Return the samples per second that the actors would collect if they never had to wait."""
    if run.source.parallel:
        return sum(span.samples / span.busy for span in spans)
    return sum(span.samples for span in spans) / sum(span.busy for span in spans)


def _env_seconds(usage: Usage) -> float:
    return usage.share("env_step", "reset") * usage.seconds


def _long_run(span: Usage, samples_so_far: float, envs: int, coverage: Coverage) -> Usage:
    """Rescale an actor's timings as if each step had taken the env's long-run mean time."""
    start, end = (samples_so_far - span.samples) / envs, samples_so_far / envs
    cost = coverage.cost_seen(start, end, _env_seconds(span) / span.samples)
    env, reset = _env_seconds(span) / cost, span.phases.get("reset", 0.0) / cost
    if abs(cost - 1) > TOLERANCE:
        reset = env * coverage.reset_share
    growth = 1 + (env - _env_seconds(span)) / span.busy
    phases: dict[Phase, float] = {**span.phases, "env_step": env - reset, "reset": reset}
    return Usage(phases, span.cpu * growth, span.starved and span.starved * growth, span.samples)
