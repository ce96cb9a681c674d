"""`--network`: what is refused, and how the code reaches other processes."""

import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from rollbench.actors.inspection.describing import describe_env
from rollbench.config.planning import plan
from rollbench.config.settings import Settings
from rollbench.core.errors import BadInput
from tests.jobs import job

NETWORKS = Path(__file__).with_name("networks.py")


@pytest.mark.parametrize(
    ("network", "message"),
    [
        (str(NETWORKS), "name the class or function"),
        ("nowhere.py:Net", "no file nowhere.py"),
        (f"{NETWORKS}:Smal", "no class or function named 'Smal'"),
        (f"{NETWORKS}:no_module", "must return a torch.nn.Module, but .* type int"),
        (f"{NETWORKS}:no_arguments", r"called as no_arguments\(\(4,\)\)"),
        (f"{NETWORKS}:raises", r"KeyError at networks.py, line \d+: 'typo'"),
        (f"{NETWORKS}:wrong_width", "cannot be multiplied"),
        (f"{NETWORKS}:one_axis", r"for 3 rows gave torch.float32 \[48\]"),
        (f"{NETWORKS}:squeezes", "for 1 rows gave"),
        (f"{NETWORKS}:a_pair", "not a tuple"),
        (f"{NETWORKS}:doubles", "float64"),
        (f"{NETWORKS}:no_parameters", "no parameters"),
        (f"{NETWORKS}:detached", "does not depend on its parameters"),
        (f"{NETWORKS}:mixes_rows", "whatever else is in the batch"),
    ],
)
def test_a_network_that_cannot_work_is_refused_in_the_plan(network, message):
    with pytest.raises(BadInput, match=message):
        job("CartPole-v1", network=network)


def test_an_actor_runs_it_on_one_thread_and_leaves_the_processs_count_alone():
    collector = job("CartPole-v1", network=f"{NETWORKS}:plain", rollout_length=2).build_collector(0)
    seen, before = [], torch.get_num_threads()
    collector.policy.network._encoder._module.register_forward_hook(
        lambda *_: seen.append(torch.get_num_threads())
    )
    torch.set_num_threads(3)
    try:
        collector.collect()
        assert (seen, torch.get_num_threads()) == ([1, 1], 3)
    finally:
        torch.set_num_threads(before)


def test_a_network_and_the_file_beside_it_reach_a_host_that_has_neither(tmp_path):
    folder = tmp_path / "my nets"
    folder.mkdir()
    (folder / "widths_beside.py").write_text("WIDTH = 13")
    (folder / "net.py").write_text(
        "import torch, widths_beside\n"
        "def net(shape): return torch.nn.Linear(shape[0], widths_beside.WIDTH)"
    )
    settings = Settings.parse({"env": "CartPole-v1", "network": f"{folder}/net.py:net"})
    planned = plan(
        settings.overridden({"actors": 1}), describe_env("CartPole-v1", {}), 2**30, attached=True
    )
    assert planned.collector.policy.encoder.features == 13
    shutil.rmtree(folder)
    code = (
        "import pickle, sys; job = pickle.load(sys.stdin.buffer); "
        "print(len(job.build_collector(0).collect().rollout) > 1000)"
    )
    output = subprocess.check_output([sys.executable, "-c", code], input=pickle.dumps(planned))
    assert output.strip() == b"True"
