"""Measure RLlib's new API stack on the matched SAC workload, with prioritized replay."""

import argparse
from functools import partial
from typing import Any

import torch
from matched import Sac, dtypes, expect, layers
from output import emit
from ray.rllib.algorithms import Algorithm
from ray.rllib.algorithms.sac import SACConfig
from ray.rllib.algorithms.sac.sac_catalog import SACCatalog
from ray.rllib.core import ALL_MODULES, DEFAULT_MODULE_ID, Columns
from ray.rllib.core.models.configs import MLPEncoderConfig
from ray.rllib.core.models.torch.encoder import TorchMLPEncoder
from ray.rllib.core.rl_module import RLModuleSpec
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
from rllib_loop import PACKAGES, env_count, learner_of, lifetime, measure, running
from window import Window, steps_taken

REPLAY = "PrioritizedEpisodeReplayBuffer"


class JoinedEncoder(TorchMLPEncoder):
    """An encoder that runs one MLP on the concatenated observation and action."""

    def _forward(self, inputs: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        joined = torch.cat([inputs[Columns.OBS], inputs[Columns.ACTIONS]], dim=-1)
        return super()._forward({Columns.OBS: joined}, **kwargs)


class MatchedCatalog(SACCatalog):
    """An RLlib catalog that builds critics of the matched workload's size.

    RLlib's default critics have one MLP for the observation and one for the action, joined by three
    more layers. That is ten times the arithmetic, and no setting reduces them to one MLP.
    """

    def build_qf_encoder(self, framework: str) -> JoinedEncoder:
        return JoinedEncoder(
            MLPEncoderConfig(
                input_dims=[self.observation_space.shape[0] + self.action_space.shape[0]],
                hidden_layer_dims=list(Sac.HIDDEN[:-1]),
                hidden_layer_activation="relu",
                output_layer_dim=Sac.HIDDEN[-1],
                output_layer_activation="relu",
            )
        )


def configure(runners: int) -> SACConfig:
    return (
        SACConfig()
        .environment(Sac.ENV)
        .env_runners(
            num_env_runners=runners, num_envs_per_env_runner=Sac.ENVS, rollout_fragment_length=1
        )
        .training(
            train_batch_size_per_learner=Sac.BATCH,
            # None alternates one vector step with one gradient step, which is the matched ratio.
            # A number would not do: RLlib's formula counts the idle local runner's envs too.
            training_intensity=None,
            num_steps_sampled_before_learning_starts=Sac.PREFILL,
            target_network_update_freq=0,
            replay_buffer_config={
                "type": REPLAY,
                "capacity": Sac.CAPACITY,
                "alpha": 0.6,
                "beta": 0.4,
            },
        )
        .rl_module(
            rl_module_spec=RLModuleSpec(catalog_class=MatchedCatalog),
            model_config=DefaultModelConfig(
                fcnet_hiddens=list(Sac.HIDDEN), fcnet_activation="relu"
            ),
        )
    )


def counters(algorithm: Algorithm) -> dict[str, int]:
    optimizer = partial(learner_of(algorithm).get_optimizer, DEFAULT_MODULE_ID)
    return {
        "samples": lifetime(algorithm, "env_runners", "num_env_steps_sampled_lifetime"),
        "rows": lifetime(algorithm, "learners", ALL_MODULES, "num_module_steps_trained_lifetime"),
        "gradient_steps": steps_taken(optimizer("qf")),
        "twin_steps": steps_taken(optimizer("qf_twin")),
        "actor_steps": steps_taken(optimizer("policy")),
        "temperature_steps": steps_taken(optimizer("alpha")),
        "target_updates": lifetime(algorithm, "learners", DEFAULT_MODULE_ID, "num_target_updates"),
    }


def verify(algorithm: Algorithm, window: Window) -> dict[str, object]:
    module, counts = learner_of(algorithm).module[DEFAULT_MODULE_ID], window.counts
    steps = counts["gradient_steps"]
    critics = [layers(module.qf_encoder, module.qf), layers(module.qf_twin_encoder, module.qf_twin)]
    return expect(
        envs=(env_count(algorithm), Sac.ENVS),
        actor=(layers(module.pi_encoder, module.pi), Sac.ACTOR),
        critics=(critics, [Sac.CRITIC] * 2),
        dtype=(dtypes(module), "torch.float32"),
        batch=(counts["rows"] / steps, Sac.BATCH),
        samples_per_insert=(counts["rows"] / counts["samples"], Sac.SAMPLES_PER_INSERT),
        twin_updates_per_step=(counts["twin_steps"] / steps, 1),
        actor_updates_per_step=(counts["actor_steps"] / steps, 1),
        temperature_updates_per_step=(counts["temperature_steps"] / steps, 1),
        target_updates_per_step=(counts["target_updates"] / steps, 1),
        replay=(type(algorithm.local_replay_buffer).__name__, REPLAY),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--seconds", type=float, default=10.0, help="the minimum time to measure for"
    )
    parser.add_argument("--threads", type=int, default=1, help="the learner's torch threads")
    parser.add_argument("--runners", type=int, choices=(0, 1), default=0)
    args = parser.parse_args()

    with running(configure(args.runners), args.threads) as algorithm:
        window = Window(args.seconds, partial(counters, algorithm))
        measure(algorithm, window)
        work = verify(algorithm, window)
    emit({**window.figures(), "work": work}, PACKAGES)


if __name__ == "__main__":
    main()
