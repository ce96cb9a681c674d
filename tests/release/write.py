"""Has the release write its files into the working folder. freeze.py runs this."""

import fcntl
import json
import re
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import gymnasium as gym
import numpy as np

from rollbench import bench
from tests.release import custom, surface

ROLLBENCH = [sys.executable, "-m", "rollbench.cli"]
SMALL = "--device cpu --learner-threads 1 --hidden 8 --batch-size 64"
SWEEP = f"CartPole-v1 {SMALL} --actors 1,2 --seconds 0.1 --repeats 2"
TRAIN = f"{SMALL} --backend serial --eval-episodes 2 --max-steps 4096 --eval-every 2048"
COMMANDS = {
    "sweep": f"sweep {SWEEP} --batch-size 512 --seconds 0.5 --repeats 3"
    " --forecast 4,16,64 --forecast-cores 32",
    "serial": f"sweep Pendulum-v1 --algo sac {SMALL} --backend serial --actors 1 --seconds 0.1"
    " --repeats 2 --prefill 64 --target-return -100 --max-steps 256 --seeds 1 --eval-episodes 1",
    "ppo": f"train CartPole-v1 {TRAIN}",
    "sac": f"train Pendulum-v1 --algo sac {TRAIN} --prefill 64",
    "custom": f"train custom.py:Signs --network custom.py:Network {TRAIN}",
    "dqn": f"train custom.py:Valves --algo dqn {TRAIN} --prefill 64 --save-replay"
    " --replay-capacity 256",
    "raw": f"train custom.py:Tank --algo sac {TRAIN} --prefill 64",
    "recurrent": f"train custom.py:Tank --recurrent lstm {TRAIN}",
    "own": f"train custom.py:Valves --algo a2c.py:A2C {TRAIN}",
    "tune": f"tune CartPole-v1 {SMALL} --budget 20 --max-actors 2 --max-envs 16",
    "micro": "micro replay env --backend serial --device cpu --seconds 0.02 --repeats 2"
    " --capacities 1000 --priority-capacities 1000 --envs 4",
    "profile": f"profile CartPole-v1 {SMALL} --seconds 0.1 --repeats 2",
    "ab": "ab custom.py:Tank --base base --budget 2",
}
TRAINER = """import gymnasium

env = gymnasium.make("CartPole-v1")
while True:
    env.reset()
    while not any(env.step(env.action_space.sample())[2:4]):
        pass
"""


def main(code):
    for package in code.glob("*/rollbench/*/__init__.py"):
        _require_inside(code, find_spec(f"rollbench.{package.parent.name}").origin)
    shutil.copy(custom.__file__, ".")
    shutil.copy(code / "examples" / "a2c.py", ".")
    Path("trainer.py").write_text(TRAINER)
    Path("base").mkdir()
    shutil.copy(custom.__file__, "base")
    for name, command in COMMANDS.items():
        _rollbench(f"{command} --out {name}")
    _rollbench(f"measure --seconds 0.5 --repeats 2 --out measure -- {sys.executable} trainer.py")
    if not bench.load("sweep").forecast:
        sys.exit("the sweep has no forecast")
    for role in bench.load("profile").roles:  # Ray's workers ran the release too
        for function in role.functions:
            if "/rollbench/" in function.file and "site-packages" not in function.file:
                _require_inside(code, function.file)
    _interrupted_sweep()
    _actions("ppo", gym.make("CartPole-v1"))
    _actions("sac", gym.make("Pendulum-v1"))
    _actions("custom", custom.Signs())
    for name in ("dqn", "own"):
        _actions(name, custom.Valves())
    for name in ("raw", "recurrent"):
        _actions(name, custom.Tank())
    _run_store()
    Path("surface.json").write_text(surface.to_json(surface.describe(Path())))


def _require_inside(code, file):
    if not Path(file).is_relative_to(code):
        sys.exit(f"{file} ran, and it is not the release's")


def _rollbench(command):
    return subprocess.check_output([*ROLLBENCH, *command.split()], text=True)


@contextmanager
def _stopped_afterwards(command, **options):
    with subprocess.Popen([*ROLLBENCH, *command.split()], text=True, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def _interrupted_sweep():
    """Stopped with a repeat of the point and of the baseline done, and more to do."""
    out = Path("interrupted")
    command = f"sweep {SWEEP} --actors 1 --seconds 0.3 --out {out}"
    with _stopped_afterwards(command) as process:
        while not ((out / "result.json").exists() and bench.load(out).baselines[0].repeats):
            if process.poll() is not None:
                sys.exit("the sweep ended before it could be interrupted")
            time.sleep(0.01)
    if bench.load(out).status != "interrupted":
        sys.exit("the sweep was not interrupted")


def _actions(name, env):
    """Saves what the policy does on the observations of some random play."""
    policy = bench.load_policy(f"{name}/policy.npz", bench.load(name).config["network"])
    env.action_space.seed(0)
    seen = [env.reset(seed=0)[0]]
    while len(seen) < 64:
        obs, _, terminated, truncated, _ = env.step(env.action_space.sample())
        seen.append(env.reset()[0] if terminated or truncated else obs)
    if isinstance(seen[0], dict):
        columns = {key: [obs[key] for obs in seen] for key in seen[0]}
    else:
        columns = {"obs": seen}
    np.savez(f"{name}/actions.npz", actions=[policy(obs) for obs in seen], **columns)


def _run_store():
    """A complete, a cancelled and a queued run, and what the service said of each."""
    serve = "serve --data-dir service --port 0 --metrics-port 0"
    Path("service").mkdir()
    with (
        Path("service/run.lock").open("a") as claim,
        Path("serve.log").open("w") as log,
        _stopped_afterwards(serve, stderr=log) as process,
    ):
        while not (found := re.search(r"Serving on (\S+),", Path(log.name).read_text())):
            if process.poll() is not None:
                sys.exit(Path(log.name).read_text())
            time.sleep(0.1)

        def runs(command):
            return _rollbench(f"runs {command} --server {found[1]}").strip()

        submit = f"submit {SWEEP} --backend serial"
        ids = [runs(f"{submit} --request-id first --wait").split()[0]]
        fcntl.flock(claim, fcntl.LOCK_EX)  # while we hold this, the service starts no run
        ids += [runs(submit), runs(f"{submit} --actors 1 --repeats 1")]
        runs(f"cancel {ids[1]}")
        answers = [json.loads(runs(f"get {run_id} --json")) for run_id in ids]
    Path("serve.log").unlink()
    Path("service.json").write_text(json.dumps(answers, indent=2) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
