"""Checks deploy/ray/aws.yaml, as far as that is possible without AWS."""

import pytest
import yaml
from ray.autoscaler._private.util import prepare_config, validate_config

from tests.deploy.hosts import REPOSITORY


def cluster_file(name: str) -> dict:
    return yaml.safe_load((REPOSITORY / f"deploy/ray/{name}.yaml").read_text())


@pytest.fixture
def config():
    """Return aws.yaml with Ray's defaults filled in, as `ray up` does before it contacts AWS."""
    return prepare_config(cluster_file("aws"))


def test_ray_accepts_it(config):
    validate_config(config)


def test_rays_stale_defaults_are_replaced(config):
    assert "ray-wheels" not in yaml.safe_dump(config)  # That address would install a nightly Ray.
    assert config["available_node_types"].keys() == {"head", "worker"}
    for node_type in config["available_node_types"].values():
        assert "ImageId" in node_type["node_config"]


def test_workers_autoscale_from_none(config):
    worker = config["available_node_types"]["worker"]
    assert 0 == worker["min_workers"] < worker["max_workers"] <= config["max_workers"]
    assert "--autoscaling-config" in config["head_start_ray_commands"][-1]


def test_the_head_offers_only_the_learners_cpu(config):
    assert config["available_node_types"]["head"]["resources"] == {"CPU": 1}


def test_the_nodes_keep_rays_own_security_group(config):
    """That group opens every port between the nodes, and the inference server takes any port."""
    assert "security_group" not in config["provider"]
    for node_type in config["available_node_types"].values():
        assert not {"SecurityGroupIds", "NetworkInterfaces"} & node_type["node_config"].keys()


@pytest.mark.parametrize("key", ["file_mounts", "setup_commands"])
def test_it_installs_rollbench_as_the_file_that_the_cluster_test_runs_does(key):
    assert cluster_file("aws")[key] == cluster_file("local")[key]
