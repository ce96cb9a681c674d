"""Sample Factory's asynchronous PPO on CartPole, with two rollout workers of eight envs each."""

import gymnasium as gym
import own_count
from sample_factory.algo.runners.runner import AlgoObserver
from sample_factory.cfg.arguments import parse_full_cfg, parse_sf_args
from sample_factory.envs.env_utils import register_env
from sample_factory.train import make_runner

OPTIONS = [
    *("--env=CartPole-v1", "--device=cpu", "--use_rnn=False"),
    *("--num_workers=2", "--num_envs_per_worker=8", "--batch_size=512"),
]


def make_env(name, cfg=None, env_config=None, render_mode=None):
    return gym.make(name)


class LogUpdates(AlgoObserver):
    def on_training_step(self, runner, training_iteration_since_resume):
        if runner.env_steps:
            own_count.log(runner.env_steps[0])


if __name__ == "__main__":
    register_env("CartPole-v1", make_env)
    parser, _ = parse_sf_args(OPTIONS)
    _, runner = make_runner(parse_full_cfg(parser, OPTIONS))
    runner.register_observer(LogUpdates())
    runner.init()
    runner.run()
