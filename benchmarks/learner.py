"""The learner alone on the matched workloads: `python -m benchmarks.learner`."""

import argparse
import math
import statistics
import time
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch

from rollbench.actors.policies.epsilon_greedy import EpsilonGreedySpec
from rollbench.actors.policies.squashed import SquashedSpec
from rollbench.actors.policies.stochastic import StochasticSpec
from rollbench.core.batches import Batch
from rollbench.core.device import Compute
from rollbench.core.encoder_check import check_encoder
from rollbench.core.learning_options import AlgorithmOptions, OffPolicyOptions
from rollbench.core.policy import PolicySpec
from rollbench.core.spaces import DiscreteActions, Observations, PackedObservations, Part, Spaces
from rollbench.core.user_code import UserCode
from rollbench.learner.dqn.options import DQNOptions
from rollbench.learner.engine.device import gpu_names
from rollbench.learner.interface import Learner
from rollbench.learner.ppo.options import PPOOptions
from rollbench.learner.sac.options import SACOptions
from tests.learner.batches import box, random_batch
from tests.learner.cases import build_learner


def _with_encoder(
    space: Observations | PackedObservations, source: UserCode | None = None
) -> PolicySpec:
    return StochasticSpec(Spaces(space, DiscreteActions(2)), (), check_encoder(source, space.parts))


NETWORK = f"{Path(__file__).with_name('networks.py')}:Towers"
SAMPLES_PER_INSERT = 32
WORKLOADS: dict[str, tuple[PolicySpec, AlgorithmOptions]] = {
    "PPO": (
        StochasticSpec(Spaces(Observations((4,)), DiscreteActions(2)), (64, 64)),
        PPOOptions(batch_size=4096, minibatch_size=1024, epochs=4, anneal=False),
    ),
    "SAC": (
        SquashedSpec(Spaces(Observations((3,)), box(1)), (256, 256)),
        SACOptions(batch_size=256, steps_per_update=16),
    ),
    "DQN": (
        EpsilonGreedySpec(Spaces(Observations((4,)), DiscreteActions(2)), (256, 256)),
        DQNOptions(batch_size=256, steps_per_update=16),
    ),
    "PPO-pixels": (
        _with_encoder(
            PackedObservations((Part((), (4, 84, 84), "uint8", "image", 1 / 255, height_axis=1),))
        ),
        PPOOptions(batch_size=512, minibatch_size=256, epochs=4, anneal=False),
    ),
    "PPO-network": (
        _with_encoder(Observations((4,)), UserCode.resolve(NETWORK, "--network")),
        PPOOptions(batch_size=4096, minibatch_size=1024, epochs=4, anneal=False),
    ),
}
# Each is a device setting, and whether the gradients are autograd's.
CPU_VARIANTS = {
    "CPU plain": (Compute("cpu"), True),
    "CPU fast": (Compute("cpu"), False),
    "CPU plain, 2 threads": (Compute("cpu", threads=2), True),
    "CPU fast, 2 threads": (Compute("cpu", threads=2), False),
}
GPU_VARIANTS = {
    "GPU plain, eager": (Compute("cuda", cuda_graph=False), True),
    "GPU fast, eager": (Compute("cuda", cuda_graph=False), False),
    "GPU fast, graph": (Compute("cuda"), False),
    "GPU fast, graph, TF32": (Compute("cuda", tf32=True), False),
}


def matmul_gflops(threads: int, device: str = "cpu") -> float:
    """The best rate of float32 products of large square matrices, in GFLOP/s."""
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    best = 0.0
    for size in (256, 512, 1024) if device == "cpu" else (8192,):
        a, b, out = torch.rand(3, size, size, generator=torch.Generator()).to(device)
        torch.mm(a, b, out=out)[0, 0].item()  # the first product loads the library
        deadline = time.perf_counter() + 0.15
        while (start := time.perf_counter()) < deadline:
            torch.mm(a, b, out=out)[0, 0].item()  # reading waits for a GPU
            best = max(best, 2 * size**3 / (time.perf_counter() - start) / 1e9)
    torch.set_num_threads(before)
    return best


def flops_per_sample(spec: PolicySpec, settings: AlgorithmOptions) -> float:
    """The matrix-product FLOPs that a PPO sample, or an off-policy gradient row, needs.

    PPO's extra value pass for each segment's end is left out, since their number varies.
    """

    def forward(*widths: int) -> int:
        return sum(2 * inputs * outputs for inputs, outputs in pairwise(widths))

    def trained(*widths: int) -> int:
        """Forward, weight gradients, and input gradients for every layer but the first."""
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


def updates_per_second(learner: Learner, batch: Batch, seconds: float) -> float:
    """With each batch staged during the update before it, as a runtime does."""
    learner.stage(batch)
    start, updates = time.perf_counter(), 1
    while time.perf_counter() - start < seconds:
        learner.launch()
        learner.stage(batch)
        learner.finish()
        updates += 1
    learner.launch()
    learner.finish()
    return updates / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=0.3, help="the length of one burst")
    parser.add_argument("--rounds", type=int, default=5, help="bursts of each variant, in turn")
    options = parser.parse_args()
    variants = CPU_VARIANTS | (GPU_VARIANTS if gpu_names() else {})
    places = {(compute.device, compute.threads) for compute, _ in variants.values()}
    ceilings = {(device, threads): matmul_gflops(threads, device) for device, threads in places}
    print(f"torch {torch.__version__}; GPU: {', '.join(gpu_names()) or 'none'}")
    for (device, threads), gflops in sorted(ceilings.items()):
        print(f"float32 matrix products, {device}, threads={threads}: {gflops:,.0f} GFLOP/s")

    for workload, (spec, settings) in WORKLOADS.items():
        batch = random_batch(spec, settings, np.random.default_rng(0))
        rows = math.prod(batch.weights.shape)
        samples = rows / SAMPLES_PER_INSERT if isinstance(settings, OffPolicyOptions) else rows
        rates: dict[str, list[float]] = {name: [] for name in variants}
        for _ in range(options.rounds):
            for name, (compute, plain) in variants.items():
                learner = build_learner(spec, settings, compute, 0, plain)
                if compute.cuda_graph and learner.report().eager_reason:
                    raise SystemExit(f"{name}: {learner.report().eager_reason}")
                rates[name].append(updates_per_second(learner, batch, options.seconds))
        print(f"\n{workload:24}{'updates/s':>10}{'range':>18}{'samples/s':>12}{'of ceiling':>12}")
        for name, (compute, _) in variants.items():
            rate = statistics.median(rates[name])
            spread = f"{min(rates[name]):.1f} to {max(rates[name]):.1f}"
            gflops = rate * rows * flops_per_sample(spec, settings) / 1e9
            share = gflops / ceilings[compute.device, compute.threads]
            print(f"{name:24}{rate:10.1f}{spread:>18}{rate * samples:12,.0f}{share:12.1%}")


if __name__ == "__main__":
    main()
