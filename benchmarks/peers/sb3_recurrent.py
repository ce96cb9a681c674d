"""Measure sb3-contrib's RecurrentPPO on the matched recurrent workload."""

import poles
from matched import expect
from sb3_contrib import RecurrentPPO
from sb3_loop import run_with_threads
from sb3_ppo import counters
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import DummyVecEnv
from torch import nn
from window import Window

ENVS, BATCH, MINIBATCH, EPOCHS, WIDTH = 16, 2048, 512, 4, 64


class Layers(BaseFeaturesExtractor):
    def __init__(self, space) -> None:
        super().__init__(space, WIDTH)
        first, second = nn.Linear(space.shape[0], WIDTH), nn.Linear(WIDTH, WIDTH)
        self.layers = nn.Sequential(first, nn.Tanh(), second, nn.Tanh())

    def forward(self, obs):
        return self.layers(obs)


def build() -> RecurrentPPO:
    return RecurrentPPO(
        "MlpLstmPolicy",
        DummyVecEnv([poles.blind] * ENVS),
        n_steps=BATCH // ENVS,
        batch_size=MINIBATCH,
        n_epochs=EPOCHS,
        policy_kwargs={
            "features_extractor_class": Layers,
            "lstm_hidden_size": WIDTH,
            "shared_lstm": True,
            "enable_critic_lstm": False,
            "net_arch": [],
            "optimizer_kwargs": {"eps": 1e-5, "fused": True},
        },
        device="cpu",
        seed=0,
    )


def verify(model: RecurrentPPO, window: Window) -> dict[str, object]:
    counts = window.counts
    cell = 2 * (WIDTH + 1) * 4 * WIDTH
    return expect(
        parameters=(
            sum(each.numel() for each in model.policy.parameters()),
            3 * WIDTH + (WIDTH + 1) * WIDTH + cell + (WIDTH + 1) * 3,
        ),
        epochs=(counts["epochs"] * BATCH / counts["samples"], EPOCHS),
        minibatch=(BATCH * counts["epochs"] / counts["gradient_steps"], MINIBATCH),
    )


if __name__ == "__main__":
    run_with_threads(__doc__, build, counters, verify)
