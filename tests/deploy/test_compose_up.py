"""The commands of docker-compose.yml on test hosts, from the tokens to the dashboards' figures."""

import json
import re
import time
from dataclasses import dataclass
from urllib.parse import urlencode

import pytest

from tests.deploy import compose, containers, dashboards
from tests.deploy.dashboards import DASHBOARDS, PANELS, expression
from tests.deploy.hosts import private_network, until
from tests.deploy.quiet import assert_ray_is_quiet

pytestmark = [pytest.mark.hosts, pytest.mark.timeout(1800)]

# Windows just long enough that two scrapes fall within each, as the live rates need.
SHORTER = ["--actors", "1,2", "--batch-size", "128", "--seconds", "5", "--repeats", "2"]
# Episodes end within an actor's first rollout, so that there is a return at any pace.
SHORTER += ["--env-kwargs", '{"wait_ms": 1, "episode_length": 8}']


@dataclass
class Stack:
    containers: dict[str, list[containers.Container]]
    began: float

    def __getitem__(self, name: str) -> containers.Container:
        return self.containers[name][0]

    def prometheus(self, path: str, **parameters: object):
        url = f"http://prometheus:9090/api/v1/{path}?{urlencode(parameters)}"
        reply = self["prometheus"].host.run("wget", "--content-on-error", "-qO-", url)
        return json.loads(reply)["data"]

    def wait_for_scrape(self) -> None:
        scraped = f"up == 1 and timestamp(up) > {time.time()}"
        until(lambda: self.prometheus("query", query=scraped)["result"], "the next scrape")

    def replies(self, panel: dict, sweep: str = ".+") -> dict[str, list]:
        now = time.time()  # the same for all its queries, or their tables would not merge
        span = {"start": self.began, "end": now, "step": 1}
        return {
            target["refId"]: self.prometheus(
                "query" if target.get("instant") else "query_range",
                query=expression(target, sweep),
                **({"time": now} if target.get("instant") else span),
            )["result"]
            for target in panel["targets"]
        }

    @property
    def points(self) -> list[dict]:
        [path] = self["service"].host.path("/data").rglob("result.json")
        return json.loads(path.read_text())["points"]


@pytest.fixture(scope="module")
def stack():
    # One CPU for each worker, so that two actors need both.
    services = compose.services(ROLLBENCH_WORKER_CPUS="1")
    with private_network() as network:
        began = time.time()
        stack = Stack(containers.up(network, services, "first-sweep", *SHORTER), began)
        stack["first-sweep"].job.finish()
        stack.wait_for_scrape()
        yield stack


def test_actors_run_on_the_workers_and_the_learner_in_the_service(stack):
    workers = {worker.host.address for worker in stack.containers["worker"]}
    one, two = stack.points
    assert one["status"] == two["status"] == "ok"
    assert set(two["hosts"]["actors"]) == workers
    assert two["hosts"]["learner"] == [stack["service"].host.address]


def test_the_headline_chart_shows_the_figures_of_the_result(stack):
    panel = DASHBOARDS["sweeps"]["panels"][0]
    [line] = dashboards.lines(panel, stack.replies(panel)).values()
    assert line == [(each["actors"], each["samples_per_second"]["median"]) for each in stack.points]


def test_the_table_shows_intervals_and_bottlenecks(stack):
    [frame] = dashboards.frames(PANELS["Points"], stack.replies(PANELS["Points"]))
    columns = frame["columns"]
    assert columns["bottleneck"] == [point["bottleneck"] for point in stack.points]
    for column, figure in {"samples/s": "median", "low": "low", "high": "high"}.items():
        assert columns[column] == [point["samples_per_second"][figure] for point in stack.points]


@pytest.mark.parametrize("title", ["Actors' time", "Replay's time", "Learner's time"])
def test_each_time_bar_is_whole(stack, title):
    [frame] = dashboards.frames(PANELS[title], stack.replies(PANELS[title]))
    names, *phases = frame["columns"].values()
    assert [name.split()[0] for name in names] == ["1×8", "2×8"]
    assert [sum(bar) for bar in zip(*phases, strict=True)] == pytest.approx([1, 1])


@pytest.mark.parametrize("dashboard", DASHBOARDS.values(), ids=DASHBOARDS)
def test_every_query_has_data_for_the_sweep_that_the_variable_offers(stack, dashboard):
    [variable] = dashboard["templating"]["list"]
    metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", variable["query"]).groups()
    [sweep] = stack.prometheus(f"label/{label}/values", **{"match[]": metric})
    empty = [
        (panel["title"], query)
        for panel in dashboard["panels"]
        for query, result in stack.replies(panel, sweep).items()
        if not result
    ]
    assert empty == []


def test_the_alerts_are_loaded_and_watch_metrics_that_exist(stack):
    [group] = stack.prometheus("rules")["groups"]
    watched = {
        name for rule in group["rules"] for name in re.findall(r"rollbench_\w+", rule["query"])
    }
    assert watched
    assert watched <= set(stack.prometheus("label/__name__/values"))


def test_ray_runs_unprivileged_and_quiet(stack):
    head = stack["head"].host
    assert_ray_is_quiet(head, home="/home/rollbench")
    assert [process.stat().st_uid for process in head.processes("raylet")] == [10001]


def test_the_first_sweep_is_not_repeated_at_the_next_start(stack):
    stack["first-sweep"].start(*SHORTER)
    stack["first-sweep"].job.finish()
    assert len(list(stack["service"].host.path("/data").rglob("result.json"))) == 1


def test_the_service_starts_again_with_its_results_when_its_ray_node_dies(stack):
    service = stack["service"]
    [raylet] = service.host.processes("raylet")
    service.host.run("bash", "-c", f"kill -KILL {raylet.name}")
    until(lambda: set(service.host.processes("raylet")) - {raylet}, "a new node starts")
    service.wait("service_healthy")
    stack.wait_for_scrape()
    test_the_headline_chart_shows_the_figures_of_the_result(stack)
