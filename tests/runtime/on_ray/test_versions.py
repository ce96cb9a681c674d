"""A cluster of another version gets a message with the command that mends it."""

import platform
import tomllib
from pathlib import Path

import pytest
from ray._private.utils import check_version_info

from rollbench.core.errors import BadInput
from rollbench.runtime.on_ray import connection, versions


@pytest.mark.parametrize(
    ("ray", "python", "advice"),
    [
        ("2.58.1", platform.python_version(), "match it. Run:\npip install ray==2.58.1"),
        ("2.58.1", "3.10.4", "with Python 3.10.4, install rollbench in it, and run:\npip install"),
        ("2.40.0", "3.10.4", "restart the cluster:\npip install 'ray==2.61.*'"),
    ],
)
def test_rays_own_error_becomes_advice(ray, python, advice, monkeypatch):
    def init(*arguments, **options):
        check_version_info({"ray_version": ray, "python_version": python}, "here")

    monkeypatch.setattr(connection.ray, "init", init)
    with pytest.raises(BadInput) as refusal, connection.attached_ray("auto"):
        pass
    assert advice in str(refusal.value)


def test_the_range_is_the_one_that_pip_is_given():
    project = tomllib.loads((Path(__file__).parents[3] / "pyproject.toml").read_text())["project"]
    (_, oldest), (_, newest) = versions.OLDEST_RAY, versions.NEWEST_RAY
    assert f"ray>=2.{oldest}.0,<2.{newest + 1}" in project["dependencies"]
