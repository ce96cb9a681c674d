"""`check --network` times the network beside the env, and names the likely limit."""

import pytest

from rollbench.bench import BadInput, render
from rollbench.bench.commands.check.check import check

pytestmark = pytest.mark.slow

NETWORKS = """
import time, torch

class Slow(torch.nn.Linear):
    def __init__(self, shape):
        super().__init__(shape[0], 4)

    def forward(self, x):
        time.sleep(0.002 * len(x) * torch.is_grad_enabled())
        return super().forward(x)
"""


def test_a_network_that_trains_slowly_is_the_limit_and_gets_a_budget(tmp_path):
    (file := tmp_path / "net.py").write_text(NETWORKS)
    checkup = check("CartPole-v1", network=f"{file}:Slow", seconds=0.05)
    assert checkup.network.limit == "learner" and checkup.network.learning > 4 * 0.002 * 0.8
    assert "The likely limit here is the learner" in render(checkup)
    assert f"--network {file}:Slow" in checkup.next_command and "--budget" in checkup.next_command


def test_a_network_that_does_not_exist_is_refused(tmp_path):
    with pytest.raises(BadInput, match="--network"):
        check("CartPole-v1", network=f"{tmp_path}/absent.py:Net", seconds=0.05)
