"""Tests how `ab` chooses its scopes and weights, and how it detects a real-time env."""

import numpy as np
import pytest

from rollbench.bench.commands.ab.pacing import paces_itself
from rollbench.bench.commands.ab.workloads import scopes_for
from rollbench.config.settings import Settings

OWN = {"algo": "lib/algo.py:Algo", "network": "net.py:Net"}


@pytest.mark.parametrize(
    ("options", "changed", "scopes"),
    [
        ({}, ["env.py", "other.py"], ["env"]),
        (OWN, [], ["env"]),
        (OWN, ["env.py"], ["env"]),
        (OWN, ["lib/algo.py"], ["pipeline"]),
        (OWN, ["imported_late.py"], ["pipeline"]),
        (OWN, ["net.py"], ["env", "pipeline"]),
        (OWN, ["shared.py"], ["env", "pipeline"]),
        (OWN, ["env.py", "lib/algo.py"], ["env", "pipeline"]),
    ],
)
def test_the_scopes_follow_the_changed_files(options, changed, scopes):
    settings = Settings.parse({"env": "env.py:Env", **options})
    env_files, learner_files = {"env.py", "shared.py"}, {"lib/algo.py", "net.py", "shared.py"}
    assert scopes_for(changed, settings, env_files, learner_files) == scopes


class Simulator:
    """A fake env whose step takes a random time on a fake clock, and may wait for a tick."""

    def __init__(self, seed, period, catches_up, spread):
        self.now, self._tick = 1.0, 0.0
        self._random = np.random.default_rng(seed)
        self._period, self._catches_up, self._spread = period, catches_up, spread

    def rest(self, seconds):
        self.now += seconds

    def step(self):
        began = self.now
        self.now += 0.004 * self._random.lognormal(0, self._spread)
        self.now = max(self.now, self._tick + self._period)
        self._tick = self._tick + self._period if self._catches_up else self.now
        return self.now - began


@pytest.mark.parametrize(
    ("period", "catches_up", "spread", "least", "most"),
    [
        (0.01, False, 0.2, 100, 100),
        (0.01, True, 0.2, 100, 100),
        (0, False, 0.1, 0, 0),
        (0, False, 1.0, 0, 3),
    ],
)
def test_an_env_is_paced_if_it_steps_sooner_after_a_rest(period, catches_up, spread, least, most):
    envs = [Simulator(seed, period, catches_up, spread) for seed in range(100)]
    found = [paces_itself(env.step, env.now, env.rest, lambda env=env: env.now) for env in envs]
    assert least <= sum(found) <= most


def test_an_untrained_network_has_its_own_initial_weights_and_buffers(tmp_path):
    import torch

    from rollbench.actors.policies.untrained import untrained_weights
    from rollbench.bench.experiment import Experiment
    from rollbench.core.models.encoder import build_encoder, constants, load_tensors, trained

    (tmp_path / "net.py").write_text(
        "import torch\n"
        "def net(shape):\n"
        "    layer = torch.nn.Linear(shape[0], 3)\n"
        "    layer.register_buffer('rounds', torch.tensor([5, 9]))\n"
        "    return layer\n"
    )
    options = {"env": "CartPole-v1", "network": f"{tmp_path}/net.py:net", "actors": 1}
    policy = Experiment(Settings.parse(options), None).jobs[0].collector.policy
    parts = policy.spaces.observations.parts
    own, loaded = (build_encoder(policy.encoder, parts, seed) for seed in (0, 1))
    arrays = policy.unpack(untrained_weights(policy).flat)
    load_tensors(trained(loaded) + constants(loaded), arrays.encoder)
    assert loaded.rounds.tolist() == [5, 9] and torch.equal(loaded.weight, own.weight)
    assert arrays.scale.all() and not arrays.layers[-1][0].any()
