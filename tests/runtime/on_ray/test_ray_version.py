"""Ray's private names may change in any release, so only the tested one may be installed."""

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
