"""Measures tensor simulators. `python -m benchmarks.tensors cuda` measures gymnax on a GPU.

Collecting from pgx is compared with a bare compiled loop of the same game and network. That loop
samples actions, resets games and returns each step's data, but makes no samples from the moves.
"""

import sys
import time
from collections.abc import Callable
from contextlib import closing
from importlib.util import find_spec
from itertools import pairwise

import numpy as np

from benchmarks.page import against, ratios, spread

_GAME, _ENVS, _STEPS, _HIDDEN = "connect_four", 1024, 32, (64, 64)
_ROUNDS, _SECONDS = 9, 1.0
_GPU_ENVS, _GPU_TARGET = 4096, 2_000_000


def collecting() -> str:
    from benchmarks import rig
    from rollbench.core.data.weights import Weights

    sizes = {"actors": 1, "envs_per_actor": _ENVS, "batch_size": _ENVS * _STEPS, "hidden": _HIDDEN}
    job = rig.job_for({"env": f"pgx:{_GAME}", "env_device": "cpu", **sizes})
    spec = job.collector.policy
    flat = np.random.default_rng(0).normal(0, 0.1, spec.size).astype(np.float32)
    bare = _bare_loop(spec.widths)
    rates: dict[str, list[float]] = {"ours": [], "bare": []}
    with closing(job.build_collector(0)) as collector:
        collector.policy.load(Weights(0, flat))
        sides = {"ours": lambda: len(collector.collect().rollout), "bare": bare}
        for index in range(_ROUNDS):
            for name, collect in list(sides.items())[:: -1 if index % 2 else 1]:
                rates[name].append(_rate(collect))
    share = ratios(rates["ours"], rates["bare"])
    return (
        f"An actor collects {spread(rates['ours'])} moves a second, which is {spread(share)} of "
        f"the bare loop. Target {against(share, 0.8)}."
    )


def _rate(collect: Callable[[], int]) -> float:
    collect()
    began, samples = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - began) < _SECONDS:
        samples += collect()
    return samples / elapsed


def _bare_loop(widths: tuple[int, ...]) -> Callable[[], int]:
    import jax
    import jax.numpy as jnp
    import pgx
    from pgx.experimental import auto_reset

    game, rng = pgx.make(_GAME), np.random.default_rng(0)
    step = jax.vmap(auto_reset(game.step, game.init))
    layers = [
        (jnp.asarray(rng.normal(0, 0.1, shape), jnp.float32), jnp.zeros(shape[1]))
        for shape in pairwise(widths)
    ]

    @jax.jit
    def unroll(layers, state, key):
        def move(state, key):
            action_key, step_key = jax.random.split(key)
            board, mask = state.observation.reshape(_ENVS, -1), state.legal_action_mask
            x = jnp.concatenate([mask, board], 1, jnp.float32)
            for weight, bias in layers[:-1]:
                x = jnp.tanh(x @ weight + bias)
            logits = jnp.where(mask, x @ layers[-1][0] + layers[-1][1], -1e9)
            actions = jax.random.categorical(action_key, logits)
            after = step(state, actions, jax.random.split(step_key, _ENVS))
            return after, (board, mask, logits, actions, after.rewards, after.terminated)

        key, *_ = keys = jax.random.split(key, _STEPS + 1)
        return *jax.lax.scan(move, state, keys[1:]), key

    key = jax.random.PRNGKey(0)
    state = jax.jit(jax.vmap(game.init))(jax.random.split(key, _ENVS))

    def collect() -> int:
        nonlocal state, key
        state, _, key = jax.block_until_ready(unroll(layers, state, key))
        return _ENVS * _STEPS

    return collect


def gpu_tensors(device: str = "cuda") -> str:
    """Measure PPO on gymnax's CartPole from end to end. With `cpu`, only show that this works."""
    if missing := [name for name in ("ray", "gymnasium", "gymnax") if find_spec(name) is None]:
        return f"gymnax was skipped, because that run needs {' and '.join(missing)}."
    from rollbench.bench import sweep
    from rollbench.core.errors import BadInput

    envs = _GPU_ENVS if device == "cuda" else 64
    sizes = {"envs_per_actor": envs, "batch_size": 32 * envs, "minibatch_size": 8 * envs}
    try:
        result = sweep(
            "gymnax:CartPole-v1",
            device=device,
            env_device=device,
            repeats=3,
            baseline=False,
            **sizes,
        )
    except BadInput as error:  # most likely, JAX was installed without CUDA
        return f"gymnax was skipped: {error}"
    (point,) = result.points
    if point.samples_per_second is None:
        raise SystemExit(f"gymnax on {device}: {point.error}")
    rates = point.samples_per_second.values
    return (
        f"PPO on gymnax's CartPole with {envs:,} envs on {device} trains on {spread(rates)} "
        f"samples a second, limited by {point.bottleneck}. Target {against(rates, _GPU_TARGET)}."
    )


if __name__ == "__main__":
    if sys.argv[1:] not in (["cpu"], ["cuda"]):
        sys.exit("usage: python -m benchmarks.tensors cpu|cuda")
    print(gpu_tensors(sys.argv[1]))
