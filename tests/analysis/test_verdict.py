"""The verdict names the stage that limits a point, and gives the evidence."""

import pytest

from benchmarks import rig
from benchmarks.planted import Plant
from rollbench.actors.envs.synthetic import Synthetic
from rollbench.actors.policies.network import NetworkPolicy
from rollbench.analysis.verdict import judge
from rollbench.config.settings import Settings
from rollbench.core.metrics.measurements import CopyFigures
from rollbench.core.metrics.timers import PhaseTimer
from rollbench.learner.compute.pipeline import PipelinedLearner
from rollbench.replay.segment_table import SegmentTable
from rollbench.runtime.serial import SerialRuntime
from tests.jobs import job
from tests.pipelines import point, survey, usage

IDLE_LEARNER = usage(update=0.1, blocked=0.9)
BUSY_LEARNER = usage(update=0.94, blocked=0.06)
HELD_ACTORS = usage(env_step=0.48, blocked=0.52)


def judged(point, **options):
    return judge(point, Settings.parse({"env": "E", **options}))


@pytest.mark.parametrize(
    ("expected", "actors", "learner", "more"),
    [
        ("env", usage(env_step=0.3, reset=0.3, inference=0.4), IDLE_LEARNER, {}),
        ("inference", usage(env_step=0.3, inference=0.7), IDLE_LEARNER, {}),
        ("transport", usage(env_step=0.3, transport=0.7), IDLE_LEARNER, {}),
        ("transport", HELD_ACTORS, usage(update=0.3, transport=0.7), {}),
        ("replay", HELD_ACTORS, usage(transport=0.9, update=0.1), {"replay": usage(replay=1)}),
        ("replay", HELD_ACTORS, IDLE_LEARNER, {"replay": usage(cpu=0.9, blocked=1)}),
        ("env", usage(env_step=1), IDLE_LEARNER, {"replay": usage(cpu=0.9, blocked=1)}),
        ("learner", HELD_ACTORS, BUSY_LEARNER, {}),
        ("policy_lag", HELD_ACTORS, usage(update=0.5, blocked=0.5), {}),
        ("cpu", usage(starved=0.5, env_step=1), IDLE_LEARNER, {"cores_used": 3.9}),
        ("cpu", HELD_ACTORS, usage(starved=0.4, update=1), {"cores_used": 3.9}),
        # The learner's own threads fill the machine, and the actors merely sit blocked.
        ("learner", HELD_ACTORS, BUSY_LEARNER, {"cores_used": 3.9}),
    ],
)
def test_the_rules(expected, actors, learner, more):
    assert judged(point(actors, learner, **more))[0] == expected


def test_a_machine_out_of_cores_does_not_hide_stragglers():
    crowded = point(usage(env_step=1), IDLE_LEARNER, cores_used=3.9)
    crowded.copies = CopyFigures([1.0], 1.0, 0.002, 0.1, 0.1, 0.68)
    bottleneck, verdict = judged(crowded, vectorization="threads")
    assert bottleneck == "cpu" and "wait for slower ones for 68%" in verdict.evidence


def test_the_evidence_gives_the_figures():
    evidence = judged(point(HELD_ACTORS, BUSY_LEARNER))[1].evidence
    assert evidence == "The learner is the limit: busy 94% of the time, while actors wait 52%."


def test_oversubscribed_starts_at_nine_tenths_of_the_cores():
    flags = [point(HELD_ACTORS, BUSY_LEARNER, cores_used=n).oversubscribed for n in (3.55, 3.65)]
    assert flags == [False, True]


def test_in_one_process_it_is_the_largest_cost():
    serial = point(usage(env_step=0.3, blocked=0.7), usage(update=0.6, blocked=0.4))
    assert judged(serial, backend="serial")[0] == "learner"


STAGES = {
    "env": (Synthetic, "step"),
    "inference": (NetworkPolicy, "act"),
    "replay": (SegmentTable, "insert"),
    "learner": (PipelinedLearner, "launch"),
}


@pytest.mark.parametrize("slow", STAGES)
def test_the_slow_stage_of_a_real_pipeline_is_named(slow, monkeypatch):
    """The timers read a fake clock, which each stage advances by its own cost for each call."""
    clock = [0.0]

    def costing(method, seconds):
        def call(*arguments, **options):
            clock[0] += seconds
            return method(*arguments, **options)

        return call

    monkeypatch.setattr(PhaseTimer.__init__, "__defaults__", (lambda: clock[0],))
    for stage, (owner, name) in STAGES.items():
        seconds = 1.0 if stage == slow else 1e-4
        monkeypatch.setattr(owner, name, costing(getattr(owner, name), seconds))
    planned = job("Synthetic-v0", 1, 2, batch_size=64, epochs=1, backend="serial")
    repeat = rig.measure(SerialRuntime(), planned, seconds=2)
    assert judged(rig.point_of(planned, [repeat]), backend="serial")[0] == slow


@pytest.mark.ray
@pytest.mark.slow
def test_planted_waits_are_charged_to_their_own_roles_on_ray():
    """A busy host can only add to these times. The benchmarks check the verdicts on an idle one."""
    planned = Plant({"wait_ms": 1, "replay_ms": 60}, {}, {}).job()
    with rig.started(1) as runtime:
        repeat = rig.measure(runtime, planned, 1)
    assert repeat.actors.phases["env_step"] >= 0.001 * repeat.actors.samples > 0
    # Batches are drawn ahead of training, so two of them may lie outside the window.
    assert repeat.replay.phases["replay"] >= 0.06 * (repeat.updates - 2) > 0


@pytest.mark.parametrize(("cpu", "blamed"), [(0.3, True), (3.5, False)])
def test_cores_that_other_programs_use_are_not_put_down_to_the_run(cpu, blamed):
    busy = point(usage(cpu=cpu, env_step=1), usage(update=0.1, blocked=0.9), cores_used=4)
    bottleneck, verdict = judge(busy, Settings.parse({"env": "E"}))
    assert (bottleneck, "quiet machine" in verdict.evidence) == ("cpu", blamed)


def test_a_busy_inference_server_is_named():
    served = point(usage(env_step=0.1, inference=0.9), IDLE_LEARNER)
    for repeat in served.repeats:
        repeat.other_roles["inference"] = usage(inference=0.95, blocked=0.05)
    bottleneck, verdict = judged(served)
    assert bottleneck == "inference" and "inference server is the limit" in verdict.evidence


@pytest.mark.parametrize(("alone", "expected"), [(1e-5, "vectorization"), (9e-5, "env")])
def test_the_overhead_of_threads_is_not_blamed_on_the_env(alone, expected):
    threaded = point(usage(cpu=1, env_step=1), IDLE_LEARNER, rate=10_000)
    settings = Settings.parse({"env": "E", "vectorization": "threads"})
    assert judge(threaded, settings, survey=survey(alone))[0] == expected


def test_a_server_that_mostly_waits_for_a_core_is_put_down_to_the_machine():
    crowded = point(usage(env_step=0.1, inference=0.9), IDLE_LEARNER, cores_used=4)
    for repeat in crowded.repeats:
        repeat.other_roles["inference"] = usage(starved=0.6, inference=0.95, blocked=0.05)
    assert judged(crowded)[0] == "cpu"
