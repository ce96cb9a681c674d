"""Builds the `ray up` file for a plan, by putting the plan's machines into aws.yaml."""

import math
import re
from importlib.resources import files
from typing import Any

import yaml

from rollbench.analysis.forecast.fleets import FleetForecast
from rollbench.config.machines import MachineKind

_HEADER = """\
# A Ray cluster on AWS for a plan. Set the region and the image ids, as rollbench's docs/clusters.md
# says, and run `ray up` from the root of its repository. Every machine is billed until `ray down`.
"""
_AWS_TYPE = re.compile(r"[a-z][a-z0-9-]*\.[a-z0-9-]+")
_UNKNOWN_TYPE = "# Replace the {}'s InstanceType. It does not look like one of AWS's.\n"


def text(chosen: FleetForecast) -> str:
    """Return the cluster file, as YAML, for the machines that a plan chose.

    Each actor reserves one Ray CPU, so a node's CPU resource is set to the number of its actors,
    plus one on the head for the learner and for each replay shard.
    """
    cluster = yaml.safe_load(files("rollbench.deploy").joinpath("aws.yaml").read_text())
    fleet, types = chosen.fleet, cluster["available_node_types"]
    images = {True: types["head"], False: types["worker"]}
    configs = {gpu: node["node_config"] for gpu, node in images.items()}

    def node(kind: MachineKind, cpus: int, gpu: bool) -> dict[str, Any]:
        config = configs[gpu] | {"InstanceType": kind.instance_type or kind.name}
        return {"resources": {"CPU": cpus}, "node_config": config}

    shards = chosen.job.shards if chosen.job.shards > 1 else 0
    beside = shards + (0 if fleet.worker else chosen.actors)
    planned = {"head": node(fleet.learner, 1 + beside, fleet.learner.has_gpu)}
    if fleet.worker:
        counts = {"min_workers": fleet.workers, "max_workers": fleet.workers}
        each = math.ceil(chosen.actors / fleet.workers)
        planned["worker"] = node(fleet.worker, each, gpu=False) | counts
    cluster |= {"max_workers": fleet.workers, "available_node_types": planned}
    unknown = "".join(
        _UNKNOWN_TYPE.format(name)
        for name, each in planned.items()
        if not _AWS_TYPE.fullmatch(each["node_config"]["InstanceType"])
    )
    return _HEADER + unknown + yaml.safe_dump(cluster, sort_keys=False, allow_unicode=True)
