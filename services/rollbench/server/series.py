"""The metrics' names, labels and values. docs/service.md describes them."""

import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from prometheus_client.metrics_core import Metric

from rollbench.analysis.recommendation import measured, rate
from rollbench.bench.live import Live
from rollbench.report.text import printable
from rollbench.results.hiding import without_secrets
from rollbench.results.measure import MeasureResult
from rollbench.results.sweep import Point, SweepResult

LONGEST_LABEL = 64
MOST_ACTOR_SERIES = 256

_PREFIX = "rollbench_"
_HELP = {
    "sweep_samples_per_second": "Distinct samples trained on per second: the median of repeats.",
    "sweep_low_samples_per_second": "The lower end of the rate's 95% interval.",
    "sweep_high_samples_per_second": "The upper end of the rate's 95% interval.",
    "sweep_efficiency_ratio": "Speed-up divided by the factor by which actors grew.",
    "sweep_bottleneck": "Always 1. Its label names the point's bottleneck.",
    "sweep_time_ratio": "The share of a role's time that a phase took.",
    "sweep_inference_batch_rows": "The mean rows in a batch of the inference server.",
    "sweep_inference_queue_seconds": "The mean time that a request waited for its batch to begin.",
    "sweep_inference_busy_ratio": "The share of the time in which the inference server was busy.",
    "sweep_baseline_samples_per_second": "Samples per second for the same work in one process.",
    "samples_total": "Samples, by whether they were collected, used, dropped or lost.",
    "pending_samples": "Samples collected, and not yet used, dropped or lost.",
    "updates_total": "The learner's updates.",
    "policy_lag_versions": "How many published versions old the samples trained on are.",
    "replay_fill_ratio": "How full the replay is.",
    "shard_rows": "The samples that each shard of the replay holds.",
    "shard_busy_seconds_total": "Time for which each shard of the replay has been busy.",
    "erased_samples_total": "Used samples that were still in a shard when it was lost.",
    "phase_seconds_total": "Time spent, by role and phase.",
    "inference_rows_total": "Rows that the inference server has run through the network.",
    "inference_batches_total": "Batches that the inference server has run.",
    "inference_requests_total": "Requests that the inference server has answered.",
    "inference_queue_seconds_total": "Time that requests have waited for their batches to begin.",
    "actor_restarts_total": "Actors, shards and servers restarted after a crash or a hang.",
    "episode_return": "The mean return of recent episodes.",
    "evaluation_return": "The mean return in training's latest evaluation.",
    "training_diagnostic": "A loss or another diagnostic of training, by name: its recent mean.",
    "actors": "The actors that are running. It is 0 between repeats and during a baseline.",
    "actor_samples_total": "Samples collected by each running actor.",
    "queued_runs": "Runs that wait in the service's queue.",
}


@dataclass(frozen=True)
class Sample:
    name: str
    labels: dict[str, str]
    value: float | None  # None is left out, never exported as zero


def of_points(sweep: str, result: SweepResult) -> Iterator[Sample]:
    result = without_secrets(result)

    def common(point: Point) -> dict[str, str]:
        config = result.config | point.overrides
        if isinstance(result, MeasureResult):
            config = result.config | {"algo": f"{result.config['algo']}, steps collected"}
        return {
            "sweep": _label(sweep),
            "env": _label(str(config["env"])),
            "algo": _label(str(config["algo"])),
            "envs_per_actor": str(point.envs_per_actor),
        } | ({"variant": _variant_label(point.variant)} if point.overrides else {})

    for point in measured(result.points):
        labels = common(point) | {"actors": str(point.actors)}
        yield Sample("sweep_samples_per_second", labels, rate(point).median)
        yield Sample("sweep_low_samples_per_second", labels, rate(point).low)
        yield Sample("sweep_high_samples_per_second", labels, rate(point).high)
        yield Sample("sweep_efficiency_ratio", labels, point.efficiency)
        if point.bottleneck:
            yield Sample("sweep_bottleneck", labels | {"bottleneck": point.bottleneck}, 1)
        if server := point.inference:
            yield Sample("sweep_inference_batch_rows", labels, server.batch_rows)
            yield Sample("sweep_inference_queue_seconds", labels, server.queue_seconds)
            yield Sample("sweep_inference_busy_ratio", labels, server.busy_share)
        for role, phases in point.time.items():
            for phase, share in phases.items():
                yield Sample("sweep_time_ratio", labels | {"role": role, "phase": phase}, share)
    for point in measured(result.baselines):
        yield Sample("sweep_baseline_samples_per_second", common(point), rate(point).median)


def of_live(sweep: str, live: Live) -> Iterator[Sample]:
    labels = {"sweep": _label(sweep)}
    for term in ("collected", "used", "dropped", "lost"):
        yield Sample("samples_total", labels | {"term": term}, getattr(live.ledger, term))
    yield Sample("pending_samples", labels, live.ledger.pending)
    yield Sample("updates_total", labels, live.updates)
    yield Sample("policy_lag_versions", labels, live.policy_lag)
    yield Sample("replay_fill_ratio", labels, live.replay_fill)
    yield Sample("actor_restarts_total", labels, live.restarts)
    yield Sample("episode_return", labels, live.episode_return)
    yield Sample("evaluation_return", labels, live.evaluation_return)
    for name, value in live.diagnostics.items():
        yield Sample("training_diagnostic", labels | {"name": name}, value)
    yield Sample("actors", labels, live.actors)
    for role, phases in live.seconds.items():
        for phase, seconds in phases.items():
            yield Sample("phase_seconds_total", labels | {"role": role, "phase": phase}, seconds)
    if server := live.inference:
        yield Sample("inference_rows_total", labels, server.samples)
        for name in ("batches", "requests", "queue_seconds"):
            yield Sample(f"inference_{name}_total", labels, server.counts.get(name))
    yield Sample("erased_samples_total", labels, live.ledger.erased)
    for shard, load in live.shards.items():
        yield Sample("shard_rows", labels | {"shard": str(shard)}, load.rows)
        yield Sample("shard_busy_seconds_total", labels | {"shard": str(shard)}, load.busy_seconds)
    for actor, samples in sorted(live.actor_samples.items())[:MOST_ACTOR_SERIES]:
        yield Sample("actor_samples_total", labels | {"actor": str(actor)}, samples)


def families(samples: Iterable[Sample]) -> list[Metric]:
    found: dict[str, Metric] = {}
    for sample in samples:
        if sample.value is None:
            continue
        name = _PREFIX + sample.name
        if name not in found:
            kind = "counter" if name.endswith("_total") else "gauge"
            found[name] = Metric(name.removesuffix("_total"), _HELP[sample.name], kind)
        found[name].add_sample(name, sample.labels, sample.value)
    return list(found.values())


def _label(text: str) -> str:
    """Shorten text to fit a label. The end is kept, since that is where two paths differ."""
    text = printable(text)
    return text if len(text) <= LONGEST_LABEL else "…" + text[1 - LONGEST_LABEL :]


def _variant_label(variant: str) -> str:
    """Make a variant's label.

    A long one gets a checksum, so that it stays unique when shortened.
    """
    if len(text := printable(variant)) > LONGEST_LABEL:
        text += f" #{zlib.crc32(text.encode()):08x}"
    return _label(text)
