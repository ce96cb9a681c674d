"""rollbench's settings for the workloads that it and its peers both run (the matched workloads).

benchmarks/peers/matched.py defines the same workloads for the peers. SAC and DQN use 256×256 ReLU
networks. SAC updates its actor, temperature and targets at every gradient step. The recurrent
workload's peer is sb3-contrib's `RecurrentPPO`.
"""

from pathlib import Path
from typing import Any

Options = dict[str, Any]

_HERE = Path(__file__).resolve().parent

PPO_ENVS, PIXELS_ENVS, SAC_ENVS = 64, 8, 8  # These are totals over all actors.
PPO: Options = {
    "env": "CartPole-v1",
    "vectorization": "sync",
    "hidden": (64, 64),
    "batch_size": 4096,
    "minibatch_size": 1024,
    "epochs": 4,
    "anneal": False,
    "device": "cpu",
}
PPO_NATIVE: Options = PPO | {"vectorization": "native"}
PPO_GYMNAX: Options = PPO_NATIVE | {"env": "gymnax:CartPole-v1", "env_device": "cpu"}
PPO_NETWORK: Options = PPO | {"network": f"{_HERE}/networks.py:Towers"}
PPO_PIXELS: Options = PPO | {
    "env": f"{_HERE}/peers/pixels.py:Pixels",
    "batch_size": 512,
    "minibatch_size": 256,
}
RECURRENT_ENVS = 16
RECURRENT: Options = PPO | {
    "env": f"{_HERE}/peers/poles.py:blind",
    "recurrent": "lstm",
    "batch_size": 2048,
    "minibatch_size": 512,
}
SAC: Options = {
    "env": "Pendulum-v1",
    "algo": "sac",
    "hidden": (256, 256),
    "batch_size": 256,
    "samples_per_insert": 32,
    "device": "cpu",
}
DQN: Options = SAC | {
    "env": "CartPole-v1",
    "vectorization": "sync",
    "algo": "dqn",
    "n_step": 1,
    "steps_per_update": 16,
}

WAIT_MS = 5
WAITING: Options = {
    "env": "Synthetic-v0",
    "env_kwargs": {"wait_ms": WAIT_MS},
    "envs_per_actor": 1,
    "batch_size": 256,
    "baseline": False,
    "device": "cpu",
}
