"""Measures inference on a GPU: `python -m benchmarks.gpu_inference cuda`.

For a board game and for images of Atari's size, it first times each stage of PPO alone. It then
compares whole runs with the slowest stage, and with runs whose actors infer on the CPU. Both kinds
of run train on the GPU. The whole runs need Ray and Gymnasium, and are left out without them.

With `cpu`, it runs at tiny sizes without a GPU. That only shows that this code works.
"""

import os
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.learner import markdown, updates_per_second
from rollbench.actors.inference.torch_network import TorchNetwork
from rollbench.actors.policies.own_network import OwnNetwork
from rollbench.actors.policies.stochastic import StochasticSpec
from rollbench.core.data.spaces import (
    DiscreteActions,
    Observations,
    PackedObservations,
    Part,
    Spaces,
)
from rollbench.core.metrics.device import Compute
from rollbench.core.models.encoder_check import check_encoder
from rollbench.core.user_code.loading import UserCode
from rollbench.learner.compute.device import resolve_device
from rollbench.learner.ppo.options import PPOOptions
from tests.learner.batches import random_batch, random_obs
from tests.learner.cases import build_learner

_HERE = Path(__file__).resolve().parent
_SHARE_TARGET = 0.7
_IMAGE = Part((), (4, 84, 84), "uint8", "image", 1 / 255, height_axis=1)


@dataclass(frozen=True)
class Workload:
    name: str
    env: str
    spaces: Spaces
    network: str | None  # a function in tower.py, or None for the Nature CNN
    actors: int
    envs: int  # for each actor
    batch_size: int
    speed_up_target: float | None = None
    seconds: float = 2.0
    repeats: int = 3

    @property
    def source(self) -> UserCode | None:
        return UserCode(str(_HERE / "tower.py"), self.network) if self.network else None

    @property
    def learning(self) -> dict[str, int]:
        """Return PPO's options. With more than one epoch, the learner would hide inference."""
        return {"batch_size": self.batch_size, "minibatch_size": self.batch_size // 2, "epochs": 1}


BOARD = Workload(
    "board game, residual tower",
    f"{_HERE}/board.py:Board",
    Spaces(Observations((2, 6, 7)), DiscreteActions(7)),
    "tower",
    actors=1,
    envs=256,
    batch_size=2048,
    speed_up_target=20,
)
IMAGES = Workload(
    "Atari-sized images, Nature CNN",
    f"{_HERE}/peers/pixels.py:Pixels",
    Spaces(PackedObservations((_IMAGE,)), DiscreteActions(6)),
    None,
    actors=14,
    envs=8,
    batch_size=14 * 8 * 16,
)
_BRIEFLY = {"seconds": 0.1, "repeats": 2}
WORKLOADS = {
    "cuda": [BOARD, IMAGES],
    "cpu": [
        replace(BOARD, network="small_tower", envs=8, batch_size=64, **_BRIEFLY),
        replace(IMAGES, actors=2, envs=2, batch_size=32, **_BRIEFLY),
    ],
}


def _calls_per_second(call: Callable[[], object], seconds: float) -> float:
    call()
    began, calls = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - began) < seconds:
        call()
        calls += 1
    return calls / elapsed


def network_rates(workload: Workload, device: str) -> tuple[float, float, float]:
    """Return the samples per second of one actor's own network, a server's, and the learner.

    The server's network gets the rows of all actors in each batch, which is its best case.
    """
    options, space = PPOOptions(**workload.learning), workload.spaces.observations
    spec = StochasticSpec.of(options, workload.spaces, check_encoder(workload.source, space.parts))
    rng, rows, seconds = np.random.default_rng(0), workload.actors * workload.envs, workload.seconds
    learner = build_learner(spec, options, Compute(device), 0)
    own = OwnNetwork(spec, workload.envs)
    central = TorchNetwork(spec, resolve_device(device), Compute(device))
    for network in (own, central):
        network.load(learner.weights())
    observations = random_obs(space, (rows,), rng)
    batch = random_batch(spec, options, rng, ending=1 / (workload.batch_size // rows))
    return (
        workload.envs
        * _calls_per_second(lambda: own(observations[: workload.envs], None), seconds),
        rows * _calls_per_second(lambda: central(observations, None), seconds),
        workload.batch_size * updates_per_second(learner, batch, seconds),
    )


def env_rate(workload: Workload) -> float:
    """Return the steps per second of one actor's envs, times the actors that can have a core."""
    from gymnasium.vector import SyncVectorEnv

    from benchmarks.board import Board
    from benchmarks.peers.pixels import Pixels

    envs = Board(workload.envs) if workload.network else SyncVectorEnv([Pixels] * workload.envs)
    envs.reset(seed=0)
    actions = envs.action_space.sample()
    steps = workload.envs * _calls_per_second(lambda: envs.step(actions), workload.seconds / 2)
    return steps * min(workload.actors, len(os.sched_getaffinity(0)))


def whole_run(workload: Workload, device: str, inference: str) -> tuple[float, str]:
    """Return a run's median samples per second, and its bottleneck."""
    from rollbench.bench import sweep

    print(f"Running {workload.name} with --inference {inference}", file=sys.stderr, flush=True)
    (point,) = sweep(
        workload.env,
        network=workload.network and f"{_HERE}/tower.py:{workload.network}",
        actors=workload.actors,
        envs_per_actor=workload.envs,
        device=device,
        inference=inference,
        repeats=workload.repeats,
        seconds=workload.seconds,
        baseline=False,
        **workload.learning,
    ).points
    if len(point.repeats) < workload.repeats:
        raise SystemExit(f"{workload.name}, --inference {inference}: {point.error}")
    return median(each.samples_per_second for each in point.repeats), str(point.bottleneck)


def gpu_inference(device: str = "cuda") -> str:
    def judged(text: str, value: float, target: float | None, form: str) -> str:
        if target is None or device != "cuda":
            return text
        return f"{text} ({form.format(target)}: {'met' if value >= target else '**missed**'})"

    missing = [name for name in ("ray", "gymnasium") if find_spec(name) is None]
    stages = [["samples/s alone", "one actor's inference", f"inference on {device}", "learner"]]
    runs = [["samples/s in a run", "actors × envs", "in actors", f"batched on {device}"]]
    runs[0] += ["slowest stage alone", "share of it", "multiple of inference in actors"]
    for each in WORKLOADS[device]:
        _, inference, learner = rates = network_rates(each, device)
        stages.append([each.name, *(f"{rate:,.0f}" for rate in rates)])
        if missing:
            continue
        slowest = min((env_rate(each), "env"), (inference, "inference"), (learner, "learner"))
        in_actors, batched = (whole_run(each, device, mode) for mode in ("actor", "central"))
        share, speed_up = batched[0] / slowest[0], batched[0] / in_actors[0]
        runs.append(
            [
                each.name,
                f"{each.actors} × {each.envs}",
                *(f"{rate:,.0f}, {limit}" for rate, limit in (in_actors, batched, slowest)),
                judged(f"{share:.0%}", share, _SHARE_TARGET, "{:.0%}"),
                judged(f"{speed_up:.1f}×", speed_up, each.speed_up_target, "{:g}×"),
            ]
        )
    skipped = f"Whole runs were skipped, because they need {' and '.join(missing)}."
    return f"{markdown(*stages)}\n\n{skipped if missing else markdown(*runs)}"


if __name__ == "__main__":
    if sys.argv[1:] not in (["cpu"], ["cuda"]):
        sys.exit("usage: python -m benchmarks.gpu_inference cpu|cuda")
    print(gpu_inference(sys.argv[1]))
