"""A run that cannot fit in memory is refused before anything large is made."""

import pytest

from rollbench.bench import machine, train
from rollbench.bench.harness import preflight
from rollbench.core.errors import BadInput
from rollbench.core.models.cnn import CNN, least_weights
from tests.jobs import job

TEN_MB = {"env_kwargs": {"obs_size": 2_500_000}, "envs": 1, "memory": 2**40}
SMALL_BATCHES = {
    "ppo": {"batch_size": 16, "minibatch_size": 16},
    "sac": {"batch_size": 4, "steps_per_update": 1, "replay_capacity": 100},
}


def check(gibibytes, **options):
    here = machine.describe().model_copy(update={"memory_bytes": gibibytes * 2**30})
    preflight.check_memory(job("Synthetic-v0", **TEN_MB, **options), here)


@pytest.mark.parametrize(("algo", "needed"), [("ppo", 86), ("sac", 143)])
def test_the_first_layer_over_a_large_observation_counts(algo, needed):
    options = {"algo": algo, **SMALL_BATCHES[algo]}
    with pytest.raises(BadInput, match=rf"10,000,000 bytes.* over {needed}\.\d GiB.*--hidden"):
        check(24, hidden="1024, 1024", **options)
    check(24, hidden=64, **options)


def test_parts_that_fit_alone_but_not_together_are_refused():
    options = {"hidden": 64, "batch_size": 256}  # about 5 GiB each: networks, batches, rollouts
    with pytest.raises(BadInput, match="of memory"):
        check(8, **options)
    check(16, **options)


def test_each_actor_holds_a_network_unless_inference_is_central():
    options = {"hidden": 64, "actors": 32, "rollout_length": 1, "batch_size": 32}
    options |= {"minibatch_size": 32}
    with pytest.raises(BadInput, match=r"largest part is 19\.\d GiB for a network in each actor"):
        check(16, inference="actor", **options)
    check(16, inference="central", **options)


def test_a_network_that_cannot_fit_is_refused_before_it_is_timed(monkeypatch):
    monkeypatch.setattr("rollbench.bench.harness.setup.choose_inference", None)
    with pytest.raises(BadInput, match="of memory"):
        train("Synthetic-v0", hidden="500000,500000", device="cpu")


def test_the_cnn_of_a_huge_image_is_refused_before_it_is_built(tmp_path):
    (file := tmp_path / "camera.py").write_text(
        "import gymnasium as gym, numpy as np\n"
        "class Camera(gym.Env):\n"
        "    observation_space = gym.spaces.Box(0, 255, (1830, 1830, 3), np.uint8)\n"
        "    action_space = gym.spaces.Discrete(2)\n"
        "    def reset(self, *, seed=None, options=None):\n"
        "        return self.observation_space.low, {}\n"
        "    def step(self, action):\n"
        "        return self.observation_space.low, 0.0, False, False, {}\n"
    )
    with pytest.raises(BadInput, match=r"CNN for \(3, 1830, 1830\) needs over 30\.9 GiB"):
        job(f"{file}:Camera", memory=24 * 2**30)
    assert least_weights((3, 84, 130)) == CNN((3, 84, 130), [""]).join.weight.numel()


def test_a_precision_that_the_cpu_lacks_is_refused_before_the_folder_is_claimed(
    monkeypatch, tmp_path
):
    monkeypatch.setattr("rollbench.learner.compute.device.get_host_cpu_features", dict)
    with pytest.raises(BadInput, match="the learner's CPU lacks"):
        train("CartPole-v1", precision="bf16", device="cpu", out=tmp_path)
    assert not any(tmp_path.iterdir())
