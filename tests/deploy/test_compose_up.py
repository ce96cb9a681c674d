"""Tests `docker compose up` on real Docker, from the build to the dashboards' figures."""

import json
import re
import shutil
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import pytest

from rollbench.core.metrics.ledger import Ledger
from tests.deploy import own_env
from tests.deploy.dashboards import DASHBOARDS, PANELS
from tests.deploy.hosts import until
from tests.deploy.stack import address, project
from tests.deploy.stand_ins import docker

pytestmark = [pytest.mark.compose, pytest.mark.timeout(1500)]

BRIEF = ["--envs-per-actor=2", "--batch-size=64", "--no-baseline", "--cluster-wait=120"]
ONCE = [*BRIEF, "--actors=1", "--repeats=1", "--seconds=0.5", "--wait"]


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with project(tmp_path_factory.mktemp("checkout")) as stack:
        stack.up()
        stack.wait_for_scrape()
        yield stack


@pytest.fixture(scope="module")
def first(stack):
    return stack.run_ids()[0]


@pytest.fixture(scope="module")
def own_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("envs")
    folder.chmod(0o755)
    return folder


def add_own_env(folder: Path, name: str, mode: int = 0o644) -> str:
    Path(shutil.copy(own_env.__file__, folder / name)).chmod(mode)
    return f"{name}:Own"


def by_actors(reply: list[dict]) -> dict[int, float]:
    return {int(series["metric"]["actors"]): float(series["value"][1]) for series in reply}


def rates(points: list[dict], figure: str = "median") -> dict[int, float]:
    return {point["actors"]: point["samples_per_second"][figure] for point in points}


def curve(stack, run: str) -> dict[int, float]:
    return by_actors(stack.replies(DASHBOARDS["sweeps"]["panels"][0], run)["A"])


def test_one_up_ends_with_the_first_sweeps_curve_in_prometheus(stack, first):
    points = stack.points(first)
    assert [(each["actors"], each["status"]) for each in points] == [(n, "ok") for n in (1, 2, 4)]
    assert curve(stack, first) == rates(points)
    assert "http://127.0.0.1:3000" in stack.compose("logs", "first-sweep")


def test_the_pages_show_the_first_sweep_to_whoever_has_the_token(stack, first):
    url = f"http://{address(*stack.containers('service'))}:8080/"
    login = {"Authorization": f"Bearer {stack.execute('service', 'cat', '/tokens/service')}"}
    fetch = build_opener(ProxyHandler({})).open
    with pytest.raises(HTTPError, match="401"):
        fetch(url)
    assert f'href="runs/{first}"' in fetch(Request(url, headers=login)).read().decode()
    assert b"<h2>Throughput" in fetch(Request(f"{url}runs/{first}", headers=login)).read()
    shared = stack.execute("service", "cat", "/config/grafana/dashboards/sweeps.json")
    assert '"http://127.0.0.1:0/"' in shared  # the tests' ROLLBENCH_WEB_PORT


def test_actors_run_in_the_workers_and_the_learner_in_the_service(stack, first):
    hosts = stack.points(first)[-1]["hosts"]
    assert len(set(hosts["actors"])) == 2
    assert set(hosts["actors"]) == set(map(address, stack.containers("worker")))
    assert hosts["learner"] == list(map(address, stack.containers("service")))


def test_the_table_shows_intervals_and_bottlenecks(stack, first):
    points, replies = stack.points(first), stack.replies(PANELS["Points"], first)
    for query, figure in {"A": "median", "B": "low", "C": "high"}.items():
        assert by_actors(replies[query]) == rates(points, figure)
    shown = {(int(each["metric"]["actors"]), each["metric"]["bottleneck"]) for each in replies["A"]}
    assert shown == {(point["actors"], point["bottleneck"]) for point in points}


@pytest.mark.parametrize("title", ["Actors' time", "Replay's time", "Learner's time"])
def test_each_time_bar_is_whole(stack, first, title):
    bars: dict[str, float] = {}
    for series in stack.replies(PANELS[title], first)["A"]:
        name = series["metric"]["point"]
        bars[name] = bars.get(name, 0) + float(series["value"][1])
    # The dashboard shows "-" for a point without a variant.
    assert bars == pytest.approx({f"{actors}×8 {first} -": 1 for actors in (1, 2, 4)})


@pytest.mark.parametrize("title", ["Samples per second", "Scaling efficiency"])
def test_a_chart_has_a_placeholder_only_while_it_has_no_points(stack, first, title):
    """Grafana's XY chart shows "Err" when it is given nothing."""
    [placeholder] = stack.replies(PANELS[title], "not-begun")["A"]
    points = stack.replies(PANELS[title], first)["A"]
    assert by_actors([placeholder]) == {0: 0}
    assert by_actors(points).keys() == {1, 2, 4}
    assert placeholder["metric"].keys() == points[0]["metric"].keys()


def test_ray_runs_unprivileged_and_quiet_with_no_route_out(stack):
    script = "cd $(dirname $(grep -slx gcs_server /proc/[0-9]*/comm)) && cat status environ"
    lines = re.split("[\n\0]", stack.execute("head", "sh", "-c", script))
    assert {"Uid:\t10001\t10001\t10001\t10001", f"CapBnd:\t{0:016}", "NoNewPrivs:\t1"} <= {*lines}
    assert {"RAY_USAGE_STATS_ENABLED=0", "RAY_USAGE_STATS_REPORT_URL=disabled"} <= {*lines}
    assert "HOME=/home/rollbench" in lines
    assert stack.execute("head", "cat", "/home/rollbench/ray_bootstrap_config.yaml") == "{}"
    assert docker("network", "inspect", "--format={{.Internal}}", f"{stack.name}_default") == "true"


def test_a_second_up_recreates_nothing_and_repeats_no_sweep(stack):
    def state():
        lasting = stack.containers("head", "worker", "service", "prometheus")
        started = docker("inspect", "--format={{.State.StartedAt}}", *lasting)
        return stack.containers(), started, stack.run_ids()

    before = state()
    # Edit a file, so that a rebuild would produce a different image.
    with (stack.checkout / "README.md").open("a") as readme:
        readme.write("An edit.\n")
    stack.up()
    assert state() == before


def test_an_env_file_runs_from_a_checkout_made_under_umask_077(stack):
    env = add_own_env(stack.checkout / "examples", "private.py", 0o600)
    stack.up()
    assert "uses a copy" in stack.compose("logs", "files")
    [point] = stack.points(stack.runs("submit", env, *ONCE))
    assert point["status"] == "ok"


def test_down_and_up_keep_runs_and_token_and_work_behind_a_proxy(
    stack, first, own_folder, tmp_path
):
    def kept():
        stack.wait_for_scrape()
        token = stack.execute("service", "cat", "/tokens/service")
        return stack.run_ids(), stack.points(first), curve(stack, first), token

    before = kept()
    stack.compose("down")
    assert stack.containers() == []
    dead_end = "http://127.0.0.1:9"  # Nothing listens at this address in any container.
    proxies = {"default": {"httpProxy": dead_end, "httpsProxy": dead_end}}
    (tmp_path / "config.json").write_text(json.dumps({"proxies": proxies}))
    stack.up(DOCKER_CONFIG=str(tmp_path), ROLLBENCH_ENVS=str(own_folder))
    assert stack.execute("worker", "printenv", "http_proxy") == dead_end
    assert kept() == before
    for container in stack.containers("head", "worker", "service", "prometheus"):
        check = docker("inspect", "--format={{json .Config.Healthcheck.Test}}", container)
        docker("exec", container, *json.loads(check)[1:])
    [point] = stack.points(stack.runs("submit", add_own_env(own_folder, "proxied.py"), *ONCE))
    assert point["status"] == "ok"


def test_an_env_added_to_the_mounted_folder_runs_and_fills_every_panel(stack, own_folder):
    stack.up(ROLLBENCH_ENVS=str(own_folder))
    env = add_own_env(own_folder, "added.py")
    # The windows are long enough to contain two scrapes each, which the live rates need.
    options = ["--actors=2", "--batch-size=128", "--seconds=6", "--repeats=2", "--cluster-wait=120"]
    # The inference panels need a server, which each worker starts for its own actors.
    run = stack.runs("submit", env, *options, "--inference=central", "--wait")
    [point] = stack.points(run)
    assert point["hosts"]["inference"] == point["hosts"]["actors"]
    stack.wait_for_scrape()
    assert curve(stack, run) == rates(stack.points(run))
    for dashboard in DASHBOARDS.values():
        [variable] = dashboard["templating"]["list"]
        metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", variable["query"]).groups()
        assert run in stack.prometheus(f"label/{label}/values", **{"match[]": metric})
        for panel in dashboard["panels"]:
            assert all(stack.replies(panel, run).values()), panel["title"]


def test_the_alerts_are_loaded_and_watch_metrics_that_exist(stack):
    [group] = stack.prometheus("rules")["groups"]
    watched = {
        name for rule in group["rules"] for name in re.findall(r"rollbench_\w+", rule["query"])
    }
    assert watched
    assert watched <= set(stack.prometheus("label/__name__/values"))


def test_a_restart_of_the_service_in_mid_run_resumes_it(stack):
    run = stack.runs("submit", "CartPole-v1", *BRIEF, "--actors=2", "--seconds=1", "--repeats=999")

    def repeats():
        return [repeat for point in stack.points(run) for repeat in point["repeats"]]

    until(repeats, "a repeat is done")
    before = repeats()
    stack.compose("restart", "--no-deps", "service")
    saved = len(repeats())
    until(lambda: len(repeats()) > saved, "the run has gone on")
    assert stack.runs("cancel", run) == f"{run}: cancelled"
    assert repeats()[: len(before)] == before


def test_the_service_starts_again_with_its_results_when_its_ray_node_dies(stack, first):
    [service] = stack.containers("service")

    def started():
        return docker("inspect", "--format={{.State.StartedAt}}", service)

    before = started()
    kill = "kill -KILL $(grep -slx raylet /proc/[0-9]*/comm | cut -d/ -f3)"
    docker("exec", "--detach", service, "bash", "-c", kill)
    until(lambda: started() != before, "the container starts again")
    stack.wait_for_scrape()
    until(lambda: curve(stack, first) == rates(stack.points(first)), "the curve is back")


def test_more_workers_make_room_and_killing_one_degrades_the_point(stack, own_folder):
    stack.up(ROLLBENCH_ENVS=str(own_folder))
    sweep = [add_own_env(own_folder, "held.py"), *BRIEF, "--actors=9", "--repeats=1"]
    with pytest.raises(AssertionError, match="need 10 CPUs"):
        stack.runs("submit", *sweep, "--cluster-wait=0", "--wait")

    stack.up("--scale=worker=4", ROLLBENCH_ENVS=str(own_folder))
    workers = stack.containers("worker")
    for worker in workers:
        docker("exec", worker, "touch", own_env.HOLD)
    run = stack.runs("submit", *sweep, "--step-timeout=600")

    def holding():
        look = ["find", "/tmp", "-maxdepth", "1", "-path", own_env.HELD]
        return [each for each in workers if docker("exec", each, *look)]

    until(holding, "an actor is in mid-run")
    victim = holding()[0]
    docker("kill", victim)
    for worker in set(workers) - {victim}:
        docker("exec", worker, "rm", own_env.HOLD)
    stack.runs("watch", run)

    [point] = stack.points(run)
    assert point["status"] == "degraded"
    assert point["restarts"] >= 1
    ledger = Ledger(**point["ledger"])
    assert ledger.used > 0
    assert ledger.balanced
