"""python with_sb3.py ENVS dummy|subproc"""

import sys

import tallied
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv

if __name__ == "__main__":
    vector = {"dummy": DummyVecEnv, "subproc": SubprocVecEnv}[sys.argv[2]]
    envs = make_vec_env("tallied:Tallied-v0", int(sys.argv[1]), vec_env_cls=vector)
    model = PPO("MlpPolicy", envs, n_steps=128, n_epochs=4, device="cpu")
    while True:
        tallied.log(model.num_timesteps)
        model.learn(1, reset_num_timesteps=False)
