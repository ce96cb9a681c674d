"""The requirement admits no minor version of Ray after the one that CI tests.

Keeping a local run on loopback relies on how Ray behaves, and on `ray.cluster_utils.Cluster`, a
developer API that Ray may change in any minor release.
"""

import re
import tomllib
from pathlib import Path

import ray
from packaging.requirements import Requirement
from packaging.version import Version

ROOT = Path(__file__).parents[3]


def test_the_requirement_admits_the_tested_release_and_not_the_next():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    requirements = map(Requirement, project["dependencies"])
    (allowed,) = (each.specifier for each in requirements if each.name == "ray")
    tested = Version(re.search(r"(?m)^ray==(.*)", (ROOT / "constraints.txt").read_text())[1])
    assert tested in allowed and ray.__version__ in allowed
    assert f"{tested.major}.{tested.minor + 1}.0" not in allowed
