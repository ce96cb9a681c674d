"""Every process that steps an env sees the same GPU, which here exists only in name."""

import pytest

from rollbench.bench import machine, sweep
from tests.envs import named, witnessed


@pytest.mark.ray
@pytest.mark.slow
def test_the_first_look_the_actors_and_the_baseline_see_the_same_devices(tmp_path, monkeypatch):
    chosen = {"CUDA_VISIBLE_DEVICES": "99", "JAX_PLATFORMS": "cuda"}
    for name, value in chosen.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(machine, "gpu_names", lambda: ["T4"])  # so the baseline reserves it
    options = {"actors": 1, "envs_per_actor": 1, "batch_size": 32, "repeats": 2, "seconds": 0.05}
    result = sweep(named("Witness"), env_kwargs={"folder": str(tmp_path)}, **options)
    assert result.points[0].repeats and result.baselines[0].repeats
    seen = witnessed(tmp_path)
    assert len({each["pid"] for each in seen}) >= 3
    assert all(chosen.items() <= each["environ"].items() for each in seen)
