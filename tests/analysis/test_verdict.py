import pytest

from benchmarks import rig
from benchmarks.planted import PLANTS
from rollbench.analysis.verdict import judge
from rollbench.config.settings import Settings
from rollbench.core.metrics.measurements import CopyFigures
from tests.pipelines import point, usage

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
    assert bottleneck == "cpu" and "--step-ready 0.25: expect up to 3.1×" in verdict.advice


def test_the_evidence_gives_the_figures():
    evidence = judged(point(HELD_ACTORS, BUSY_LEARNER))[1].evidence
    assert evidence == "The learner is the limit: busy 94% of the time, while actors wait 52%."


def test_oversubscribed_starts_at_nine_tenths_of_the_cores():
    flags = [point(HELD_ACTORS, BUSY_LEARNER, cores_used=n).oversubscribed for n in (3.55, 3.65)]
    assert flags == [False, True]


def test_in_one_process_it_is_the_largest_cost():
    serial = point(usage(env_step=0.3, blocked=0.7), usage(update=0.6, blocked=0.4))
    assert judged(serial, backend="serial")[0] == "learner"


@pytest.fixture(scope="module")
def runtime():
    with rig.started(1) as runtime:
        yield runtime


# A sleep takes as long on any machine, and computing does not. Where a plant sets one against the
# other, these changes make it hold on a machine several times faster or slower.
AT_ANY_PACE = {
    "policy_lag": {"wait_ms": 0, "envs_per_actor": 1, "epochs": 4},  # both sides compute
    "replay": {"replay_ms": 120},
    "cpu": {"epochs": 1},  # so that the learner keeps up with the actors of many cores
}


@pytest.mark.ray
@pytest.mark.slow
@pytest.mark.parametrize("name", PLANTS)
def test_a_planted_bottleneck_is_named(name, runtime):
    plant, change = PLANTS[name], AT_ANY_PACE.get(name)
    job = plant.job(change)
    found = rig.point_of(job, [rig.measure(runtime, job, 1)])
    # A small or busy machine is rightly called out of cores, but its timers still show the plant.
    crowded = found.oversubscribed and name != "cpu"
    if crowded:
        found.oversubscribed = False
    bottleneck, verdict = judge(found, Settings.parse(plant.settings(change)))
    if crowded and bottleneck != name:
        pytest.skip(f"other work has filled the machine. {verdict.evidence}")
    assert bottleneck == name, verdict.evidence


@pytest.mark.parametrize(("cpu", "blamed"), [(0.3, True), (3.5, False)])
def test_cores_that_other_programs_use_are_not_put_down_to_the_run(cpu, blamed):
    busy = point(usage(cpu=cpu, env_step=1), usage(update=0.1, blocked=0.9), cores_used=4)
    bottleneck, verdict = judge(busy, Settings.parse({"env": "E"}))
    assert (bottleneck, "quiet machine" in verdict.advice) == ("cpu", blamed)
