"""The JAX variables that an env sees when the driver loads it. test_ray.py checks the workers."""

import os

import pytest

from rollbench.actors.inspection.describing import describe_env

JAX_VARIABLES = ("JAX_PLATFORMS", "XLA_PYTHON_CLIENT_PREALLOCATE")

RECORDING_ENV = """
import os, gymnasium
def make(file, names):
    with open(file, "w") as output:
        output.write(" ".join(map(os.environ.get, names)))
    return gymnasium.make("CartPole-v1")
"""


@pytest.mark.parametrize(("chosen", "seen"), [(None, "cpu false"), ("cuda", "cuda false")])
def test_the_driver_leaves_the_gpus_memory_alone_and_its_variables_as_they_were(
    chosen, seen, tmp_path, monkeypatch
):
    for name in JAX_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    if chosen:
        monkeypatch.setenv("JAX_PLATFORMS", chosen)
    (file := tmp_path / f"recording_{chosen}.py").write_text(RECORDING_ENV)
    describe_env(f"{file}:make", {"file": str(tmp_path / "seen"), "names": JAX_VARIABLES})
    assert (tmp_path / "seen").read_text() == seen
    assert [os.environ.get(name) for name in JAX_VARIABLES] == [chosen, None]
