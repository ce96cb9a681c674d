"""Checks the mounts, ports, tags and references that `docker-compose config` does not check."""

import re
import subprocess
import tomllib
from pathlib import Path

import pytest
import yaml

from rollbench.cli.serve import serve
from tests.deploy import compose
from tests.deploy.dashboards import DASHBOARDS, PANELS
from tests.deploy.hosts import REPOSITORY


@pytest.fixture(scope="module")
def services():
    return compose.services()


def source_of(path: str) -> Path:
    """Return the repository's file or folder that `share-files` copies to this path."""
    return REPOSITORY / "deploy" / Path(path).relative_to("/config")


def test_mounted_folders_exist_and_are_read_only_and_shared_under_selinux(services):
    volumes = [volume for service in services.values() for volume in service["volumes"]]
    binds = [volume for volume in volumes if volume["type"] == "bind"]
    assert binds
    for bind in binds:
        assert Path(bind["source"]).is_dir(), bind
        assert bind.get("read_only"), bind
        assert bind["bind"]["selinux"] == "z", bind


def test_ports_are_distinct_and_published_on_loopback_only(services):
    published = sorted(
        (name, port["host_ip"], port["published"], port["target"])
        for name, service in services.items()
        for port in service.get("ports", [])
    )
    assert published == [
        ("grafana", "127.0.0.1", "3000", 3000),
        ("prometheus", "127.0.0.1", "9090", 9090),
        ("service", "127.0.0.1", "50051", 50051),
        ("service", "127.0.0.1", "8080", 8080),
    ]


def test_the_dashboards_link_to_the_services_pages(services):
    command = services["service"]["command"]
    port = int(command[command.index("--web-port") + 1])
    [published] = [p["published"] for p in services["service"]["ports"] if p["target"] == port]
    assert services["files"]["command"] == ["share-files", published]
    for dashboard in DASHBOARDS.values():
        assert f"http://127.0.0.1:{published}/" in [link.get("url") for link in dashboard["links"]]


def test_images_are_pinned(services):
    base = services["tokens"]["build"]["args"]["BASE"]
    assert ("ARG", f"BASE={base}") in compose.dockerfile()
    for image in [base, *(service["image"] for service in services.values())]:
        assert re.search(r":v?\d+\.\d+\.\d+", image), image


def test_what_keeps_running_has_a_health_check(services):
    unchecked = {name for name, service in services.items() if "healthcheck" not in service}
    assert unchecked == {"tokens", "files", "first-sweep"}


@pytest.mark.parametrize("name", ["head", "worker", "service"])
def test_object_stores_fit_in_shared_memory(services, name):
    command = services[name]["command"]
    store = int(command[command.index("--object-store-memory") + 1])
    assert store < 0.9 * int(services[name]["shm_size"])


def test_a_run_can_save_itself_at_a_stop_and_has_workers_when_it_resumes(services):
    service = services["service"]
    [grace] = [each.default for each in serve.params if each.name == "stop_seconds"]
    assert float(service["stop_grace_period"].removesuffix("s")) > grace
    assert service["depends_on"]["worker"]["condition"] == "service_healthy"


def test_workers_can_scale(services):
    assert not {"container_name", "hostname", "ports"} & services["worker"].keys()


def test_the_gpu_override_gives_one_to_the_learners_container_alone(services):
    with_gpu = compose.services("docker-compose.gpu.yml")
    [device] = with_gpu["service"].pop("deploy")["resources"]["reservations"]["devices"]
    assert device["capabilities"] == ["gpu"]
    assert with_gpu == services


def test_grafana_finds_its_dashboards_and_they_find_prometheus(services):
    grafana = services["grafana"]
    settings = grafana["environment"]
    assert ("config", "/config") in [
        (each["source"], each["target"]) for each in grafana["volumes"]
    ]

    def provisioned(kind: str) -> dict:
        [path] = source_of(f"{settings['GF_PATHS_PROVISIONING']}/{kind}").iterdir()
        return yaml.safe_load(path.read_text())

    [provider] = provisioned("dashboards")["providers"]
    folder = source_of(provider["options"]["path"])
    assert {path.stem for path in folder.iterdir()} == {"sweeps", "live"}
    home = settings["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"]
    assert source_of(home) == folder / "sweeps.json"

    [source] = provisioned("datasources")["datasources"]
    assert source["url"] == f"http://prometheus:{services['prometheus']['ports'][0]['target']}"
    config = source_of("/config/prometheus/prometheus.yml")
    interval = yaml.safe_load(config.read_text())["global"]["scrape_interval"]
    assert source["jsonData"]["timeInterval"] == interval
    assert "prometheus" in settings["no_proxy"].split(",")
    variables = [each for board in DASHBOARDS.values() for each in board["templating"]["list"]]
    for user in [*PANELS.values(), *variables]:
        assert user["datasource"] == {"type": source["type"], "uid": source["uid"]}


def test_the_build_context_holds_what_the_image_needs():
    lines = (REPOSITORY / ".dockerignore").read_text().splitlines()
    allowed = {line[1:] for line in lines if line.startswith("!")}
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())
    packages = project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    needed = {project["project"]["readme"], *project["project"]["license-files"]}
    needed |= {package.split("/")[0] for package in packages}
    needed |= {
        "deploy/image",
        *project["tool"]["hatch"]["build"]["targets"]["wheel"]["force-include"],
    }
    for instruction, text in compose.dockerfile():
        if instruction == "COPY":
            needed |= {source.rstrip("/") for source in text.split()[:-1]} - {"."}
    assert allowed == needed
    assert [name for name in needed if not (REPOSITORY / name).exists()] == []


def test_tokens_are_private_distinct_and_kept(tmp_path):
    files = [tmp_path / "ray", tmp_path / "service"]

    def make() -> list[str]:
        subprocess.run([REPOSITORY / "deploy/image/make-tokens", *files], check=True)
        return [file.read_text() for file in files]

    first = make()
    assert len(set(first)) == 2
    assert make() == first
    assert {file.stat().st_mode & 0o777 for file in files} == {0o600}
