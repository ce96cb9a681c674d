"""Saving and loading policy files. test_learning.py checks how trained policies play."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from rollbench.core.data.weights import Weights
from rollbench.core.errors import BadInput
from rollbench.results.policy_file import load_policy, save_policy
from tests.end_to_end.spaces.envs import named
from tests.jobs import job

NETWORKS = Path(__file__).with_name("networks.py")


def saved(folder, env="CartPole-v1", **options):
    spec, path = job(env, **options).collector.policy, folder / "policy.npz"
    with path.open("wb") as file:
        save_policy(file, spec, Weights(3, np.zeros(spec.size, np.float32)))
    return path


def test_a_built_in_mlp_loads_without_torch(tmp_path):
    code = (
        "import sys; from rollbench.bench import load_policy; "
        "print(load_policy(sys.argv[1])(11).tolist(), 'torch' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", code, saved(tmp_path, named("Dials"))])
    assert output.strip() == b"[[-7], [3]] False"


def test_only_the_caller_can_name_a_network_and_it_must_fit(tmp_path):
    path = saved(tmp_path, network=f"{NETWORKS}:plain")
    assert str(NETWORKS.parent) not in str(np.load(path)["spec"])
    with pytest.raises(BadInput, match=r"network='networks\.py:plain'"):
        load_policy(path)
    with pytest.raises(BadInput, match="was trained with 80 and 16"):
        load_policy(path, f"{NETWORKS}:Small")
    assert load_policy(path, f"{NETWORKS}:plain")(np.zeros(4)) == 0


def test_a_policy_that_was_masked_by_info_asks_for_it(tmp_path):
    policy = load_policy(saved(tmp_path, named("Masked"), env_kwargs={"in_info": True}))
    assert policy(0, {"action_mask": [0, 0, 1, 0]}) == 2
    with pytest.raises(BadInput, match=r"policy\(obs, info\)"):
        policy(0)


def test_a_file_that_is_missing_cut_short_pickled_or_newer_is_refused(tmp_path):
    path = saved(tmp_path)
    whole, arrays = path.read_bytes(), dict(np.load(path))
    for spoil, message in [
        (path.unlink, "cannot read"),
        (lambda: path.write_bytes(whole[:-50]), "not a whole"),
        (lambda: np.savez(path, **arrays | {"weights": arrays["weights"][1:]}), "not a whole"),
        (lambda: np.savez(path, **arrays | {"spec": np.array([print])}), "not a whole"),
        (lambda: np.savez(path, **arrays | {"format_version": 3}), "Upgrade"),
    ]:
        spoil()
        with pytest.raises(BadInput, match=message):
            load_policy(path)
