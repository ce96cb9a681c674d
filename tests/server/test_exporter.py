"""What /metrics shows."""

import http.client
import re
import socket
import subprocess
import threading
from contextlib import closing
from pathlib import Path

import psutil
import pytest
import yaml
from prometheus_client import generate_latest

from rollbench.bench.live import Live, LiveFeed
from rollbench.core.errors import BadInput
from rollbench.core.metrics.ledger import Ledger
from rollbench.core.metrics.timers import Usage
from rollbench.results.inference import InferenceFigures
from rollbench.runtime.progress import LearnerState, Progress, ShardLoad
from rollbench.server.access import admits_host
from rollbench.server.events import EVENT, CountersEvent
from rollbench.server.exporter import Exporter, SweepObserver, exporting, listening
from rollbench.server.series import LONGEST_LABEL, MOST_ACTOR_SERIES
from tests import fakes
from tests.jobs import job
from tests.needs import program
from tests.server.services import scrape, until, values

RATE = "rollbench_sweep_samples_per_second"
SERVER = Usage(
    {"inference": 1.0, "blocked": 3.0},
    samples=96,
    counts={"batches": 4, "requests": 12, "queue_seconds": 0.25},
)
LIVE = Live(
    inference=SERVER,
    ledger=Ledger(collected=100, used=80, dropped=7, lost=3, pending=10),
    updates=5,
    restarts=1,
    seconds={"actors": {"env_step": 2.5}, "learner": {"update": 1.5}},
    actors=2,
    policy_lag=1.25,
    replay_fill=0.5,
    episode_return=-3.0,
    evaluation_return=-2.0,
    diagnostics={"entropy": 0.5},
    actor_samples={0: 60, 1: 40},
    shards={0: ShardLoad(rows=50, busy_seconds=0.5)},
)


def shown(exporter):
    return generate_latest(exporter).decode()


def served(result):
    result.points[0].inference = InferenceFigures(batch_rows=24, queue_seconds=0.5, busy_share=0.25)
    return result


def showing(result, sweep="s"):
    exporter = Exporter()
    observer = SweepObserver(exporter, sweep)
    observer.saved(result)
    observer.live(LIVE)
    return exporter


def test_points_show_the_results_figures_and_a_failed_one_is_absent():
    result = fakes.full_sweep()
    text, points = shown(showing(result)), {str(p.actors): p for p in result.points[:-1]}
    assert result.points[-1].status == "failed"
    labels = {"sweep": "s", "env": "CartPole-v1", "algo": "ppo", "envs_per_actor": "8"}
    for name, figure in {
        RATE: lambda point: point.samples_per_second.median,
        "rollbench_sweep_low_samples_per_second": lambda point: point.samples_per_second.low,
        "rollbench_sweep_high_samples_per_second": lambda point: point.samples_per_second.high,
        "rollbench_sweep_efficiency_ratio": lambda point: point.efficiency,
    }.items():
        assert values(text, name, "actors", **labels) == {n: figure(p) for n, p in points.items()}
    bottlenecks = values(text, "rollbench_sweep_bottleneck", "actors", "bottleneck")
    assert bottlenecks == {"1,env": 1, "2,env": 1, "4,learner": 1, "8,learner": 1}
    shares = values(text, "rollbench_sweep_time_ratio", "phase", actors="4", role="learner")
    assert shares == points["4"].time["learner"]
    assert values(text, "rollbench_sweep_baseline_samples_per_second", **labels) == {"": 13_300}


def test_what_is_not_known_is_absent_and_a_point_that_fails_later_goes():
    exporter = showing(fakes.sweep(fakes.point(1, [50.0]), fakes.pending(2)))
    assert values(shown(exporter), RATE, "actors") == {"1": 50}
    assert "rollbench_sweep_low" not in shown(exporter)
    exporter.show_points("s", fakes.sweep(fakes.failed(1), fakes.pending(2)))
    assert "rollbench_sweep_" not in shown(exporter)


def test_live_series_follow_the_run_and_only_the_totals_outlast_it():
    exporter = showing(fakes.full_sweep())
    text = shown(exporter)
    terms = {"collected": 100, "used": 80, "dropped": 7, "lost": 3}
    assert values(text, "rollbench_samples_total", "term", sweep="s") == terms
    seconds = values(text, "rollbench_phase_seconds_total", "role", "phase")
    assert seconds == {"actors,env_step": 2.5, "learner,update": 1.5}
    assert values(text, "rollbench_actor_samples_total", "actor") == {"0": 60, "1": 40}
    totals = {"pending_samples": 10, "updates_total": 5, "actor_restarts_total": 1}
    passing = {"policy_lag_versions": 1.25, "replay_fill_ratio": 0.5, "episode_return": -3}
    for name, value in (totals | passing | {"actors": 2}).items():
        assert values(text, f"rollbench_{name}", "sweep") == {"s": value}

    exporter.end_live()
    text = shown(exporter)
    for name, value in (totals | {"actors": 0}).items():
        assert values(text, f"rollbench_{name}", "sweep") == {"s": value}
    for name in [*passing, "actor_samples_total"]:
        assert f"rollbench_{name}" not in text


def test_only_a_point_with_an_inference_server_shows_its_figures():
    text = shown(showing(served(fakes.full_sweep())))
    for name, value in {"batch_rows": 24, "queue_seconds": 0.5, "busy_ratio": 0.25}.items():
        assert values(text, f"rollbench_sweep_inference_{name}", "actors") == {"1": value}


def test_the_inference_counters_begin_with_the_first_server_and_add_up_over_runs():
    exporter, planned = Exporter(), job("CartPole-v1", 2, 1)
    observer = SweepObserver(exporter, "s")
    observer.saved(fakes.full_sweep())
    feed = LiveFeed(observer)

    def run(**roles):
        for _ in range(2):
            feed.update(planned, Progress(LearnerState(), None, Ledger(), {}, roles, 0, None, 0))
        feed.end_run(None)

    run()
    assert not re.search("rollbench_(sweep_)?inference", shown(exporter))
    run(inference=SERVER)
    run()
    run(inference=SERVER)
    exporter.end_live()
    for name, value in {"rows": 192, "batches": 8, "requests": 24, "queue_seconds": 0.5}.items():
        assert values(shown(exporter), f"rollbench_inference_{name}_total") == {"": value}


def test_the_live_counters_reach_the_service_from_a_runs_process():
    assert EVENT.validate_json(CountersEvent(live=LIVE).model_dump_json()).live == LIVE


def test_sweeps_actors_and_label_lengths_are_bounded():
    exporter = Exporter(kept_sweeps=2)
    result = fakes.sweep(fakes.point(1, 100), config={"env": "/long" * 100 + "/maze.py:Maze"})
    for sweep in "abc":
        exporter.show_points(sweep, result)
    exporter.show_points("no figures", fakes.sweep(fakes.pending(1)))
    exporter.show_live("c", Live(actor_samples=dict.fromkeys(range(5000), 1)))
    text = shown(exporter)
    assert set(values(text, RATE, "sweep")) == {"b", "c"}
    (env,) = values(text, RATE, "env")
    assert len(env) == LONGEST_LABEL and env.endswith("/maze.py:Maze")
    assert len(values(text, "rollbench_actor_samples_total", "actor")) == MOST_ACTOR_SERIES


def test_promtool_finds_no_fault_even_with_hostile_labels():
    text = shown(showing(served(fakes.hostile_sweep()), sweep='a"b\\\nc\udcff'))
    command = [program("promtool"), "check", "metrics"]
    checked = subprocess.run(command, input=text, capture_output=True, text=True)
    assert (checked.returncode, checked.stdout + checked.stderr) == (0, "")


def test_the_manual_lists_exactly_the_metrics_that_there_are():
    text = shown(showing(served(fakes.full_sweep())))
    exported = re.findall(r"^# TYPE (\w+) (\w+)", text, re.M)
    manual = (Path(__file__).parents[2] / "docs" / "service.md").read_text()
    names = re.findall(r"^\| `(rollbench_[a-z_]+)` \|", manual, re.M)
    listed = {(name, "counter" if name.endswith("_total") else "gauge") for name in names}
    assert listed == set(exported)


def test_a_sweep_exports_on_loopback_and_stays_for_a_regular_scrapers_next_visit(
    caplog, monkeypatch
):
    clock = [0]
    monkeypatch.setattr("rollbench.server.exporter.monotonic", lambda: clock[0])
    caplog.set_level("INFO", "rollbench")
    leaving, last = threading.Event(), []

    def visit():
        until(lambda: "Waiting for a last scrape" in caplog.text or leaving.is_set())
        last.append(scrape(port))

    visitor = threading.Thread(target=visit)
    with exporting(0, "s") as observer:
        port = int(re.search(r"127\.0\.0\.1:(\d+)", caplog.text)[1])
        sockets = psutil.Process().net_connections()
        assert {each.laddr.ip for each in sockets if each.laddr.port == port} == {"127.0.0.1"}
        assert values(scrape(port), "rollbench_updates_total", "sweep") == {"s": 0}
        clock[0] += 60  # the scrape interval
        scrape(port)
        visitor.start()
        observer.saved(fakes.sweep(fakes.point(1, 100)))
    leaving.set()
    visitor.join()
    assert [values(text, RATE) for text in last] == [{"": 100}]


def test_an_address_may_be_in_brackets_as_the_apis_may():
    with listening(Exporter(), "[127.0.0.1]", 0) as port:  # not every machine has ::1
        assert "rollbench_queued_runs" in scrape(port)


def test_a_taken_port_is_bad_input():
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(BadInput, match=r"already in use.*--metrics-port"),
        exporting(taken.getsockname()[1], "s"),
    ):
        pass


def status_under(host, port):
    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", "/metrics", headers={"Host": host})
        reply = connection.getresponse()
        assert (b"rollbench_queued_runs" in reply.read()) == (reply.status == 200)
        return reply.status


def test_on_loopback_it_refuses_a_foreign_host():
    with listening(Exporter(), "127.0.0.1", 0) as port:
        for host in (f"localhost:{port}", f"127.0.0.1:{port}", "[::1]"):
            assert status_under(host, port) == 200
        for host in (f"rebound.example:{port}", "127.0.0.1.example", "[", ""):
            assert status_under(host, port) == 403


def test_the_host_check_lets_composes_prometheus_in():
    root = Path(__file__).parents[2]
    compose = yaml.safe_load((root / "docker-compose.yml").read_text())
    address = re.search(r"--metrics-host (\S+)", compose["services"]["service"]["command"])[1]
    (job,) = yaml.safe_load((root / "deploy/prometheus/prometheus.yml").read_text())[
        "scrape_configs"
    ]
    (target,) = job["static_configs"][0]["targets"]
    assert admits_host(address, target) and not admits_host("127.0.0.1", target)
