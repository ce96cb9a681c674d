"""Measure Sample Factory's PPO on the matched workload, or on the matched image workload."""

import argparse
import os

import gymnasium as gym
import torch
from matched import Ppo, PpoPixels, expect
from output import emit
from pixels import Pixels
from sample_factory.algo.runners.runner import AlgoObserver
from sample_factory.cfg.arguments import parse_full_cfg, parse_sf_args
from sample_factory.envs.env_utils import register_env
from sample_factory.model.actor_critic import create_actor_critic
from sample_factory.train import make_runner
from window import Window

_NETWORKS = {
    Ppo: "--encoder_mlp_layers 64 64 --nonlinearity=tanh --actor_critic_share_weights=False",
    PpoPixels: "--encoder_conv_architecture=convnet_atari --encoder_conv_mlp_layers 512 "
    "--nonlinearity=relu --obs_scale=255 --normalize_input=False",
}
_PARAMETERS = {Ppo: 9_155, PpoPixels: 1_687_719}  # Both sides' networks have this many.


def make_env(name, cfg=None, env_config=None, render_mode=None):
    return Pixels() if name == "pixels" else gym.make(name, disable_env_checker=True)


class Timer(AlgoObserver):
    """Ends the process once its window has closed. The caller removes the worker processes."""

    def __init__(self, seconds: float, work: dict[str, object]) -> None:
        self._samples, self._work = 0, work
        self._window = Window(seconds, lambda: {"samples": self._samples, "gradient_steps": 1})

    def on_training_step(self, runner, training_iteration_since_resume):
        if runner.env_steps.get(0, 0) > self._samples:
            self._samples = runner.env_steps[0]
            self._window.boundary()
        if self._window.closed:
            emit({**self._window.figures(), "work": self._work}, ("sample-factory", "torch"))
            os._exit(0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=10.0, help="the least time to measure for")
    parser.add_argument("--pixels", action="store_true")
    parser.add_argument("--workers", type=int, default=0, help="with 0, it runs in one process")
    args = parser.parse_args()

    work, name = (PpoPixels, "pixels") if args.pixels else (Ppo, Ppo.ENV)
    workers = max(1, args.workers)
    options = (
        f"--env={name} --device=cpu --use_rnn=False {_NETWORKS[work]} --num_epochs={work.EPOCHS} "
        f"--num_workers={workers} --num_envs_per_worker={work.ENVS // workers} "
        f"--rollout={work.BATCH // work.ENVS} --batch_size={work.MINIBATCH} "
        f"--num_batches_per_epoch={work.BATCH // work.MINIBATCH} --shuffle_minibatches=True "
        f"--serial_mode={not args.workers} --async_rl={bool(args.workers)} --worker_num_splits=1 "
        "--set_workers_cpu_affinity=False --decorrelate_envs_on_one_worker=False"
    ).split()
    register_env(name, make_env)
    cfg = parse_full_cfg(parse_sf_args(options)[0], options)
    env = make_env(name)
    network = create_actor_critic(cfg, gym.spaces.Dict(obs=env.observation_space), env.action_space)
    done = expect(parameters=(sum(map(torch.numel, network.parameters())), _PARAMETERS[work]))
    _, runner = make_runner(cfg)
    runner.register_observer(Timer(args.seconds, done))
    runner.init()
    runner.run()


if __name__ == "__main__":
    main()
