"""The requirement admits only the tested minor version of Ray.

Keeping a local run on loopback relies on how Ray behaves, and on `ray.cluster_utils.Cluster`, a
developer API that Ray may change in any minor release.
"""

import tomllib
from pathlib import Path

import ray
from packaging.requirements import Requirement
from packaging.version import Version


def test_the_requirement_admits_the_tested_release_and_not_the_next():
    project = tomllib.loads((Path(__file__).parents[3] / "pyproject.toml").read_text())["project"]
    requirements = map(Requirement, project["dependencies"])
    (allowed,) = (each.specifier for each in requirements if each.name == "ray")
    tested = Version(ray.__version__)
    assert tested in allowed
    assert f"{tested.major}.{tested.minor + 1}.0" not in allowed
