"""Measures the learner alone, without actors or replay: `python -m benchmarks.learner`.

On one thread, it first finds each kernel's best rate on float32 matrix products of four shapes. It
then compares the ways of computing a gradient on the matched workloads. The ways take turns, and
each figure is the median of 3 short runs. With the argument `cuda`, it measures only the GPU.
"""

import math
import sys
import time
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from pathlib import Path
from statistics import median
from unittest.mock import patch

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from rollbench.actors.policies.epsilon_greedy import EpsilonGreedySpec
from rollbench.actors.policies.squashed import SquashedSpec
from rollbench.actors.policies.stochastic import StochasticSpec
from rollbench.core.data.batches import ReplayBatch
from rollbench.core.data.spaces import (
    DiscreteActions,
    Observations,
    PackedObservations,
    Part,
    Spaces,
)
from rollbench.core.metrics.device import Compute
from rollbench.core.models.encoder_check import check_encoder
from rollbench.core.models.policy import PolicySpec
from rollbench.core.options.learning import AlgorithmOptions, OffPolicyOptions
from rollbench.core.user_code.loading import UserCode
from rollbench.learner.compute.device import gpu_names, has_bf16
from rollbench.learner.compute.matmul import matmul
from rollbench.learner.dqn.options import DQNOptions
from rollbench.learner.interface import Learner
from rollbench.learner.ppo.options import PPOOptions
from rollbench.learner.sac.options import SACOptions
from tests.learner.batches import box, random_batch
from tests.learner.cases import build_learner

ROUNDS, SECONDS, SAMPLES_PER_INSERT = 3, 0.3, 32

_CARTPOLE = Spaces(Observations((4,)), DiscreteActions(2))
_IMAGE = Part((), (4, 84, 84), "uint8", "image", 1 / 255, height_axis=1)
_TOWERS = UserCode(str(Path(__file__).with_name("networks.py")), "Towers")
_PPO = PPOOptions(batch_size=4096, minibatch_size=1024, epochs=4, anneal=False)


def workloads() -> dict[str, tuple[PolicySpec, AlgorithmOptions]]:
    pixels = Spaces(PackedObservations((_IMAGE,)), DiscreteActions(6))
    return {
        "PPO": (StochasticSpec(_CARTPOLE, (64, 64)), _PPO),
        "PPO, `--network`": (
            StochasticSpec(_CARTPOLE, (), check_encoder(_TOWERS, _CARTPOLE.observations.parts)),
            _PPO,
        ),
        "PPO, images": (
            StochasticSpec(pixels, (), check_encoder(None, (_IMAGE,))),
            PPOOptions(batch_size=512, minibatch_size=256, epochs=4, anneal=False),
        ),
        "SAC": (
            SquashedSpec(Spaces(Observations((3,)), box(1)), (256, 256)),
            SACOptions(batch_size=256, steps_per_update=16),
        ),
        "DQN": (
            EpsilonGreedySpec(_CARTPOLE, (256, 256)),
            DQNOptions(batch_size=256, steps_per_update=16),
        ),
    }


def kernel_gflops(rows: int, terms: int, columns: int) -> dict[str, float]:
    """Return each available kernel's best GFLOP/s for a float32 matrix product on one thread."""
    a, b, out = torch.rand(rows, terms), torch.rand(terms, columns), torch.zeros(rows, columns)
    one_dnn = torch.ops.mkldnn._linear_pointwise
    kernels: dict[str, Callable[[], object]] = {
        "rollbench": partial(matmul, a.numpy(), b.numpy(), out.numpy()),
        "`torch.mm`": partial(torch.mm, a, b, out=out),
        "oneDNN": partial(one_dnn, a, b.T.contiguous(), None, "none", [], ""),
        "NumPy": partial(np.matmul, a.numpy(), b.numpy(), out=out.numpy()),
    }
    torch.set_num_threads(1)
    best = dict.fromkeys(kernels, 0.0)
    with threadpool_limits(1):
        for name in [name for name in kernels for _ in range(20)] * 5:
            began = time.perf_counter()
            kernels[name]()
            best[name] = max(best[name], 2e-9 * a.numel() * columns / (time.perf_counter() - began))
    return best


def matmul_gflops() -> float:
    return max(kernel_gflops(256, 256, 256).values())


def flops_per_sample(spec: PolicySpec, settings: AlgorithmOptions) -> float:
    """Return the matrix-product FLOPs for one PPO sample, or one row of an off-policy batch.

    PPO's extra value pass at the end of each segment is left out, since the number of segments
    varies.
    """

    def forward(*widths: int) -> int:
        return sum(2 * inputs * outputs for inputs, outputs in pairwise(widths))

    def trained(*widths: int) -> int:
        """Count the FLOPs of a forward and backward pass.

        The first layer needs no gradient for its input.
        """
        return 2 * forward(*widths) + forward(*widths[1:])

    features, actions = spec.widths[0], spec.spaces.actions.size
    if isinstance(settings, PPOOptions):
        networks = (spec.widths, (features, *spec.hidden, 1))
        return sum(forward(*widths) + settings.epochs * trained(*widths) for widths in networks)
    if isinstance(settings, DQNOptions):
        widths = (features, *spec.hidden, actions + 1)
        return 2 * forward(*widths) + trained(*widths)
    critic = (features + actions, *spec.hidden, 1)
    for_the_actor = forward(*critic) + forward(actions, *spec.hidden, 1)
    per_twin = forward(*critic) + trained(*critic) + for_the_actor
    return forward(*spec.widths) + trained(*spec.widths) + 2 * per_twin


def updates_per_second(learner: Learner, batch: ReplayBatch, seconds: float) -> float:
    """Measure the learner's update rate, staging each batch during the previous update."""
    learner.stage(batch)
    start, updates = time.perf_counter(), 0
    while time.perf_counter() - start < seconds:
        learner.launch()
        learner.stage(batch)
        learner.finish()
        updates += 1
    return updates / (time.perf_counter() - start)


def _build(spec: PolicySpec, options: AlgorithmOptions, compute: Compute, how: str) -> Learner:
    if how == "autograd":  # Force the autograd path that a user's network would take.
        with patch(f"rollbench.learner.{spec.algo}.update.by_autograd", return_value=True):
            return build_learner(spec, options, compute, 0)
    return build_learner(spec, options, compute, 0, how == "plain")


def _rates(device: str) -> list[list[str]]:
    variants = {
        "plain torch": (Compute(device), "plain"),
        "tuned autograd": (Compute(device), "autograd"),
        "written out": (Compute(device), "default"),
    }
    if device == "cuda":
        variants["eager"] = Compute(device, cuda_graph=False), "default"
        variants["TF32"] = Compute(device, tf32=True), "default"
    if has_bf16(torch.device(device)):
        variants["bf16"] = Compute(device, precision="bf16"), "default"
    rows = [[f"samples/s on {device}", *variants]]
    for workload, (spec, options) in workloads().items():
        batch = random_batch(spec, options, np.random.default_rng(0))
        samples = math.prod(batch.weights.shape)
        samples /= SAMPLES_PER_INSERT if isinstance(options, OffPolicyOptions) else 1
        names = [name for name in variants if not (spec.encoder and name == "written out")]
        rates: dict[str, list[float]] = {name: [] for name in names}
        for name in names * ROUNDS:
            learner = _build(spec, options, *variants[name])
            if variants[name][0].cuda_graph and (reason := learner.report().eager_reason):
                raise SystemExit(f"{workload}, {name}: {reason}")
            rates[name].append(samples * updates_per_second(learner, batch, SECONDS))
        cells = [f"{float(f'{median(rates[n]):.3g}'):,.0f}" if n in rates else "" for n in variants]
        rows.append([workload, *cells])
    return rows


def markdown(header: list[str], *rows: list[str]) -> str:
    """Format a table without `benchmarks.page`, which needs all of rollbench's dependencies."""
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def learner() -> str:
    shapes = [(256, 256, 256), (64, 64, 1024), (64, 1024, 64), (256, 3136, 512)]
    found = {"×".join(map(str, shape)): kernel_gflops(*shape) for shape in shapes}
    kernels = [["GFLOP/s", *next(iter(found.values()))]]
    kernels += [[name, *(f"{x:.0f}" for x in each.values())] for name, each in found.items()]
    tables = [kernels, _rates("cpu"), *([_rates("cuda")] if gpu_names() else [])]
    return "\n\n".join(markdown(*table) for table in tables)


if __name__ == "__main__":
    print(markdown(*_rates("cuda")) if sys.argv[1:] == ["cuda"] else learner())
