"""A toy fourth role, written in this file alone, is measured and supervised like the others."""

import signal
import sys
import time
from dataclasses import replace
from types import SimpleNamespace

import psutil
import pytest
from prometheus_client import generate_latest
from ray import cloudpickle

from benchmarks.rig import point_of, started
from rollbench.analysis.verdict import judge
from rollbench.bench.harness.tracing import Traces
from rollbench.bench.live import LiveFeed
from rollbench.config.settings import Settings
from rollbench.core.errors import ProcessDied
from rollbench.core.metrics.timers import PhaseTimer
from rollbench.report.rendering import render
from rollbench.results.sweep import SweepResult
from rollbench.runtime.on_ray.process import RoleWorker
from rollbench.runtime.on_ray.protocol import FinalReport
from rollbench.runtime.roles import ROLES, Role
from rollbench.runtime.stalls import Stalled
from rollbench.runtime.window import WindowTask
from rollbench.server.exporter import Exporter, SweepObserver
from tests import fakes
from tests.envs import named
from tests.jobs import job
from tests.pipelines import point, usage


class Archivist(RoleWorker):
    """Pretends to upload something every 20 ms, until the run ends."""

    def prepare(self, channel, job, slot):
        self._timer = job.traced(PhaseTimer())

    def run(self, channel):
        with channel.watching() as watchdog:
            dismissed, uploads = channel.join(), 0
            self._timer.restart()
            while not dismissed.done():
                time.sleep(0.02)
                self._timer.lap("transport")
                uploads += 1
                channel.report_usage(self._timer.usage(uploads))
        return FinalReport.of(watchdog, self._timer)


# Ray's workers then get the class without importing this file and all that it needs.
cloudpickle.register_pickle_by_value(sys.modules[__name__])

ARCHIVE = Role(
    "archive",
    "archivist",
    f"{__name__}:Archivist",
    replaceable=True,
    serves=True,
)


@pytest.fixture
def role(request):
    ROLES.append(added := getattr(request, "param", ARCHIVE))
    yield added
    ROLES.remove(added)


@pytest.fixture(scope="module")
def runtime():
    with started(1) as runtime:
        yield runtime


def small_job(**changes):
    return replace(job(named("Clock"), 1, batch_size=100, step_timeout=1), **changes)


def run(runtime, planned, seconds, watch):
    try:
        return runtime.run(planned, WindowTask(seconds), watch)
    except Stalled as stall:  # a lost process stalls the run, and its other figures still hold
        return stall.figures


def signalling_once(runtime, role, number):
    """Make a watcher that sends the role's process a signal, once that has reported for work."""
    sent = []

    def watch(progress):
        if role.name in progress.roles and not sent:
            sent.append(psutil.Process(runtime.pools[role][0].identity.pid))
            sent[0].send_signal(number)

    return watch, sent


@pytest.mark.ray
@pytest.mark.slow
def test_it_appears_in_the_metrics_the_result_the_report_and_the_timeline(runtime, role):
    planned, exporter = small_job(trace=True, step_timeout=30), Exporter()
    feed = LiveFeed(SweepObserver(exporter, "toy"))
    repeat = run(runtime, planned, 1, lambda progress: feed.update(planned, progress))

    assert repeat.roles["archive"].samples > 0
    assert repeat.memory_bytes["archivist"] > 0
    stored = fakes.sweep(point_of(planned, [repeat])).model_dump_json()
    result = SweepResult.model_validate_json(stored)
    assert result.points[0].time["archive"] == {"transport": 1.0}
    assert '<th class="word">archive</th>' in render(result, "html")

    exporter.show_points("toy", result)
    lines = [line for line in generate_latest(exporter).decode().split("\n") if "archive" in line]
    assert {line.partition("{")[0] for line in lines} == {
        "rollbench_phase_seconds_total",
        "rollbench_sweep_time_ratio",
    }

    tracks = Traces(SimpleNamespace(folder=None), points=1).add("toy", runtime.laps).tracks
    assert list(tracks) == ["actor 0", "replay", "learner", "archivist 0"]
    assert {phase for phase, _ in tracks["archivist 0"]} == {"transport"}


@pytest.mark.ray
@pytest.mark.slow
def test_a_replaceable_one_that_dies_is_named_and_replaced(runtime, role):
    watch, sent = signalling_once(runtime, role, signal.SIGKILL)
    planned, seconds = small_job(step_timeout=30), 3
    # The replacement needs time to start, so a run that ends too soon is tried again for longer.
    while True:
        repeat = run(runtime, planned, seconds, watch)
        if repeat.faults and repeat.faults[0].recovery_seconds:
            break
        assert seconds < 40, repeat.faults
        sent.clear()
        seconds *= 2
    [fault] = repeat.faults
    assert (fault.role, fault.cause, fault.unsent_samples) == ("archive", "archivist 0 died", 0)
    assert runtime.pools[role][0].identity.pid != sent[0].pid
    assert repeat.ledger.balanced and repeat.ledger.lost == 0


@pytest.mark.ray
@pytest.mark.slow
@pytest.mark.parametrize("role", [replace(ARCHIVE, replaceable=False)], indirect=True)
def test_an_irreplaceable_one_that_goes_silent_ends_the_run(runtime, role):
    watch, sent = signalling_once(runtime, role, signal.SIGSTOP)
    with pytest.raises(ProcessDied, match=r"^the archivist stalled: no sign of life"):
        runtime.run(small_job(), WindowTask(60), watch)
    assert not psutil.wait_procs(sent, timeout=10)[1]


@pytest.mark.parametrize(("busy", "expected"), [(0.9, "archive"), (0.5, "policy_lag")])
def test_the_verdict_names_it_when_the_others_wait_for_it(role, busy, expected):
    waiting = point(usage(env_step=0.5, blocked=0.5), usage(update=0.1, blocked=0.9))
    archive = {"archive": usage(transport=busy, blocked=1 - busy)}
    waiting.repeats = [replace(repeat, other_roles=archive) for repeat in waiting.repeats]
    bottleneck, verdict = judge(waiting, Settings.parse({"env": "E"}))
    assert bottleneck == expected
    assert ("The archivist is the limit" in verdict.evidence) == (expected == "archive")
