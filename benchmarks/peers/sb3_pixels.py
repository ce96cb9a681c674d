"""Measure Stable-Baselines3 on the matched image workload."""

from matched import PpoPixels, dtypes, expect, layers
from pixels import Pixels
from sb3_loop import run_with_threads
from sb3_ppo import counters
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv
from window import Window


def build() -> PPO:
    return PPO(
        "CnnPolicy",
        DummyVecEnv([Pixels] * PpoPixels.ENVS),
        n_steps=PpoPixels.BATCH // PpoPixels.ENVS,
        batch_size=PpoPixels.MINIBATCH,
        n_epochs=PpoPixels.EPOCHS,
        policy_kwargs={"optimizer_kwargs": {"eps": 1e-5, "fused": True}},
        device="cpu",
        seed=0,
    )


def verify(model: PPO, window: Window) -> dict[str, object]:
    policy, counts = model.policy, window.counts
    rows = counts["gradient_steps"] * PpoPixels.MINIBATCH
    return expect(
        envs=(model.n_envs, PpoPixels.ENVS),
        network=(layers(policy.features_extractor, policy.action_net), PpoPixels.NETWORK),
        shared=(policy.share_features_extractor, True),
        dtype=(dtypes(policy), "torch.float32"),
        batch=(model.rollout_buffer.buffer_size * model.n_envs, PpoPixels.BATCH),
        epochs=(rows / counts["samples"], PpoPixels.EPOCHS),
    )


if __name__ == "__main__":
    run_with_threads(__doc__, build, counters, verify)
