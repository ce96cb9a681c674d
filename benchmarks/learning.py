"""Checks that the default settings learn, and compares the time taken with Stable-Baselines3.

Games are trained by PPO in self-play, and scored against random legal moves from both seats.

MuJoCo tasks train as whole commands, so their time includes start-up and evaluations. "In training"
is the mean return of the last training episodes. Stable-Baselines3 runs 40,000 samples at the same
settings after each seed, and its time is scaled up. The target for the ratio of the times is 0.5.
examples/mujoco-ppo.yaml has been tried on no other task.

For the time to a return of 475 on CartPole, the two sides alternate over five seeds, or three with
the slow env. Each side uses its own defaults, and both check the target in the same way.
"""

import json
import sys
import tempfile
import time
from statistics import fmean, median

import numpy as np
import torch
from click.testing import CliRunner

from benchmarks import rig
from benchmarks.durations import timed
from benchmarks.page import against, ratios, spread, table
from benchmarks.peers import environment
from rollbench.bench import load
from rollbench.cli.main import cli
from rollbench.core.metrics.measurements import Training
from rollbench.learner.compute.device import has_bf16

CARTPOLE = "CartPole-v1 --target-return 475 --max-steps 300000"
PENDULUM = "Pendulum-v1 --algo sac --target-return -200 --max-steps 30000"
BLIND = "benchmarks/peers/poles.py:blind --target-return 475 --max-steps 500000"
# The targets are CleanRL's published return for Hopper, and twice its return for HalfCheetah.
PUBLISHED = {"Hopper-v5": 2383, "HalfCheetah-v5": 2 * 1443}
PEER_SAMPLES = 40_000
TASKS = (
    CARTPOLE,
    f"{CARTPOLE} --max-uses 3",
    "CartPole-v1 --algo dqn --target-return 475 --max-steps 150000",
    f"{CARTPOLE} --algo examples/a2c.py:A2C",
    PENDULUM,
    f"{PENDULUM} --precision bf16",
    "InvertedPendulum-v5 --target-return 950 --max-steps 500000",
    "minigrid:MiniGrid-Empty-Random-6x6-v0 --wrapper minigrid.wrappers:ImgObsWrapper "
    "--target-return 0.9 --max-steps 300000",
    "mpe2.simple_spread_v4:parallel_env --max-steps 300000",
)
# Each game has a budget of samples, a minimum share of wins and a maximum share of losses.
GAMES = {
    "pettingzoo.classic.connect_four_v3:env": (400_000, 0.9, 1.0),
    "pettingzoo.classic.tictactoe_v3:env": (300_000, 0.0, 0.05),
}


def learning() -> str:
    tasks = [each for each in TASKS if "bf16" not in each or has_bf16(torch.device("cpu"))]
    return f"{_table(tasks)}\n\nRandom actions score {_spread_by_chance():.1f} in simple_spread."


def through_the_server() -> str:
    tasks = CARTPOLE, PENDULUM, f"{BLIND} --recurrent lstm"
    return _table([f"{task} --inference central" for task in tasks])


def with_shards() -> str:
    tasks = PENDULUM, "CartPole-v1 --algo dqn --target-return 475 --max-steps 150000"
    return _table([f"{task} --replay-shards 3" for task in tasks])


def tensor_simulators() -> str:
    return _table(
        [
            f"gymnax:{CARTPOLE}",
            "brax:inverted_pendulum --target-return 950 --max-steps 500000",
            "pgx:connect_four --target-return 0.85 --max-steps 2000000 --eval-episodes 1000 "
            "--eval-every 200000",
        ]
    )


def memory() -> str:
    return _table([BLIND, f"{BLIND} --recurrent lstm", f"{BLIND} --recurrent gru"])


def games() -> str:
    rows = []
    with rig.shared(2):
        for game, (budget, least_wins, most_losses) in GAMES.items():
            task = f"{game} --max-steps {budget}"
            ends = [run.evaluation for run in _on_three_seeds(f"{task} --eval-episodes=1000")]
            wins = [end.wins / end.episodes for end in ends]
            losses = [end.losses / end.episodes for end in ends]
            target = f"wins {least_wins:.0%}" if least_wins else f"loses under {most_losses:.0%}"
            met = "met" if min(wins) >= least_wins and max(losses) < most_losses else "**missed**"
            shares = (", ".join(f"{share:.1%}" for share in each) for each in (wins, losses))
            rows.append((f"`{task}`", *shares, f"{target}: {met}"))
            print(*rows[-1], file=sys.stderr)
    return table(["`rollbench train …`", "won", "lost", "target"], rows)


def _table(tasks: list[str]) -> str:
    rows = []
    with rig.shared(2):
        for task in tasks:
            runs = _on_three_seeds(task)
            samples = (
                "**missed**" if run.reached_target is False else f"{run.samples / 1000:.0f}"
                for run in runs
            )
            returns = (f"{run.evaluation.mean_return:.4g}" for run in runs)
            rows.append((f"`{task}`", ", ".join(samples), ", ".join(returns)))
            print(*rows[-1], file=sys.stderr)
    return table(["`rollbench train …`", "thousands of samples", "return"], rows)


def _on_three_seeds(task: str) -> list[Training]:
    return [_trained(*task.split(), f"--seed={seed}") for seed in range(3)]


def _trained(*arguments: str) -> Training:
    with tempfile.TemporaryDirectory() as folder:
        CliRunner().invoke(cli, ["train", *arguments, f"--out={folder}"], catch_exceptions=False)
        return load(folder).training


def _spread_by_chance(episodes: int = 300) -> float:
    from mpe2.simple_spread_v4 import parallel_env

    env, rng, total = parallel_env(), np.random.default_rng(0), 0.0
    for seed in range(episodes):
        env.reset(seed=seed)
        while env.agents:
            actions = {agent: rng.integers(env.action_space(agent).n) for agent in env.agents}
            total += fmean(env.step(actions)[1].values())
    return total / episodes


def mujoco() -> str:
    rows = []
    for env, published in PUBLISHED.items():
        figures = []
        for seed in range(3):
            arguments = env, "--config=examples/mujoco-ppo.yaml", f"--seed={seed}"
            seconds, result = timed("train", *arguments)
            config = f"--config={json.dumps(result['config'])}"
            peer = environment.run("sb3_mujoco.py", config, f"--samples={PEER_SAMPLES}")
            last = [each["values"].get("episode_return") for each in result["diagnostics"][-5:]]
            theirs = result["samples"] / peer["samples_per_second"]
            returns = result["evaluation"]["mean_return"], fmean(filter(None, last))
            figures.append((*returns, seconds, seconds / theirs))
            print(env, seed, *figures[-1], file=sys.stderr)
        scores, training, times, shares = zip(*figures, strict=True)
        met = "met" if fmean(scores) >= published else "**missed**"
        means = (
            f"{fmean(each):,.0f} ({min(each):,.0f} to {max(each):,.0f})"
            for each in (scores, training)
        )
        rows.append((env, *means, f"{published:,}: {met}", spread(times), spread(shares)))
    header = ["task", "mean return", "in training", "target", "seconds", "÷ Stable-Baselines3's"]
    return table(header, rows)


def wall_time() -> str:
    return _to_target(CARTPOLE, [], seeds=5)


def slow_wall_time() -> str:
    task = CARTPOLE.replace("CartPole-v1", "benchmarks/peers/poles.py:slow")
    return _to_target(task, ["--slow"], seeds=3)


def _to_target(task: str, peer_options: list[str], seeds: int) -> str:
    sides: dict[str, list[tuple[float, float, float, bool]]] = {
        "rollbench": [],
        "Stable-Baselines3": [],
    }
    for seed in range(seeds):
        whole, result = timed("train", *task.split(), f"--seed={seed}")
        run = result["training"]
        rest = whole - run["seconds"]
        sides["rollbench"].append((rest, run["seconds"], run["samples"], run["reached_target"]))
        began = time.perf_counter()
        peer = environment.run("sb3_time_to_target.py", f"--seed={seed}", *peer_options)
        rest = time.perf_counter() - began - peer["seconds"]
        sides["Stable-Baselines3"].append((rest, peer["seconds"], peer["samples"], peer["reached"]))
    rows, totals = [], []
    for name, runs in sides.items():
        *figures, reached = zip(*runs, strict=True)
        totals.append([start + training for start, training, _, _ in runs])
        rows.append((name, *map(spread, figures), f"{sum(reached)} of {len(runs)}"))
    sooner = ratios(totals[1], totals[0])
    longer = ratios(*([run[0] for run in runs] for runs in sides.values()))
    return (
        table(["side", "start-up and shut-down, s", "training, s", "samples", "reached 475"], rows)
        + f"\n\nTheir whole time ÷ ours: {spread(sooner)}. "
        + f"Target {against(sooner, 1)}. Our start-up and shut-down ÷ theirs: {spread(longer)}. "
        + f"Target at most 1.5: {'met' if median(longer) <= 1.5 else '**missed**'}."
    )
