"""Measure RLlib's new API stack on the matched PPO workload.

RLlib is credited with every sample that it collects, which is slightly more than a batch for each
update.
"""

import argparse
from functools import partial
from typing import Any

from matched import Ppo, dtypes, expect, layers
from output import emit
from ray.rllib.algorithms import Algorithm
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner
from ray.rllib.core import ALL_MODULES, DEFAULT_MODULE_ID
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
from rllib_loop import PACKAGES, env_count, learner_of, lifetime, measure, running
from window import Window, steps_taken


class MatchedLearner(PPOTorchLearner):
    """An RLlib learner that takes exactly as many gradient steps as the matched workload.

    RLlib pads the batch with a masked row for each episode, to bootstrap from. By default it would
    take one or two more gradient steps in each update to cover those rows.
    """

    def update(self, *args: Any, **kwargs: Any) -> Any:
        steps = self.config.num_epochs * self.config.total_train_batch_size
        kwargs["num_total_minibatches"] = steps // self.config.minibatch_size
        return super().update(*args, **kwargs)


def configure(runners: int, native: bool) -> PPOConfig:
    return (
        PPOConfig()
        .environment(Ppo.ENV)
        .env_runners(
            num_env_runners=runners,
            num_envs_per_env_runner=Ppo.ENVS // max(runners, 1),
            rollout_fragment_length=Ppo.BATCH // Ppo.ENVS,
            gym_env_vectorize_mode="vector_entry_point" if native else "sync",
        )
        .learners(learner_class=MatchedLearner)
        .training(
            train_batch_size_per_learner=Ppo.BATCH,
            minibatch_size=Ppo.MINIBATCH,
            num_epochs=Ppo.EPOCHS,
            # rollbench and Stable-Baselines3 have no KL penalty, and use these two settings by
            # default.
            use_kl_loss=False,
            lr=3e-4,
            lambda_=0.95,
        )
        .rl_module(
            model_config=DefaultModelConfig(
                fcnet_hiddens=list(Ppo.HIDDEN), fcnet_activation="tanh", vf_share_layers=False
            )
        )
    )


def counters(algorithm: Algorithm) -> dict[str, int]:
    learner = learner_of(algorithm)
    return {
        # Each update trains on all that it sampled. RLlib's "env steps trained" is no use here:
        # it counts the whole batch again for every minibatch.
        "samples": lifetime(algorithm, "env_runners", "num_env_steps_sampled_lifetime"),
        "rows": lifetime(algorithm, "learners", ALL_MODULES, "num_module_steps_trained_lifetime"),
        "gradient_steps": steps_taken(learner.get_optimizer()),
        "updates": learner._weights_seq_no,
    }


def verify(algorithm: Algorithm, window: Window) -> dict[str, object]:
    module, counts = learner_of(algorithm).module[DEFAULT_MODULE_ID], window.counts
    batch = counts["samples"] / counts["updates"]
    # A runner finishes the vector step that fills its share, so it may run over by part of one.
    overrun = batch - Ppo.BATCH
    return {"batch": batch} | expect(
        batch_within_one_vector_step=(0 <= overrun < Ppo.ENVS, True),
        envs=(env_count(algorithm), Ppo.ENVS),
        policy=(layers(module.encoder.actor_encoder, module.pi), Ppo.POLICY),
        value=(layers(module.encoder.critic_encoder, module.vf), Ppo.VALUE),
        dtype=(dtypes(module), "torch.float32"),
        epochs=(counts["rows"] / counts["updates"] / Ppo.BATCH, Ppo.EPOCHS),
        minibatch=(counts["rows"] / counts["gradient_steps"], Ppo.MINIBATCH),
        gradient_steps_per_update=(
            counts["gradient_steps"] / counts["updates"],
            Ppo.STEPS_PER_UPDATE,
        ),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--seconds", type=float, default=10.0, help="the minimum time to measure for"
    )
    parser.add_argument("--threads", type=int, default=1, help="the learner's torch threads")
    parser.add_argument("--runners", type=int, choices=(0, 1, 2, 4, 8, 16), default=0)
    parser.add_argument("--native", action="store_true", help="use Gymnasium's vector CartPole")
    args = parser.parse_args()

    with running(configure(args.runners, args.native), args.threads) as algorithm:
        window = Window(args.seconds, partial(counters, algorithm))
        measure(algorithm, window)
        work = verify(algorithm, window)
    emit({**window.figures(), "work": work}, PACKAGES)


if __name__ == "__main__":
    main()
