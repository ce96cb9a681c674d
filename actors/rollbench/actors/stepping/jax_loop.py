"""Compiles the built-in MLP and a batch of JAX envs into one program that takes a whole rollout."""

import math
import time
from functools import lru_cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from rollbench.actors.envs.on_jax.batch import Batch, BatchState
from rollbench.actors.envs.on_jax.vector import JaxEnvs
from rollbench.actors.policies.network import NetworkPolicy
from rollbench.actors.policies.on_device import Choice, DeviceActing
from rollbench.actors.stepping.device_loop import DeviceLoop, DeviceSteps, flat_parts
from rollbench.core.data.spaces import Array, Floats
from rollbench.core.models.policy import OBS_CLIP, PolicySpec

_TIMINGS = 5
_MOST_INFERENCE = 0.95  # the two timings are noisy, and no env is free


class _Program(NamedTuple):
    unroll: Any  # `_unroll`, compiled
    inference_seconds: float  # the time that the policy alone takes for one step
    memory: int


class JaxLoop(DeviceLoop):
    """Steps the policy and the envs up to `rows` times in one call of a compiled JAX program.

    The program cannot be timed from within. Its time is therefore divided between the policy and
    the env in the ratio of the policy's time alone to the fastest call so far.
    """

    def __init__(self, envs: JaxEnvs, spec: PolicySpec, rows: int) -> None:
        self._envs, self._spec = envs, spec
        self._program = _compiled(envs.batch, spec, envs.num_envs, rows, envs.device)
        self._noise = np.zeros((rows, envs.num_envs, spec.spaces.actions.size), np.float32)
        self._fastest_step = math.inf

    def run(self, policy: NetworkPolicy, rows: range, first_obs: Array) -> DeviceSteps:
        envs, steps, began = self._envs, len(rows), time.perf_counter()
        self._noise[:steps] = policy.noise[rows.start : rows.stop]
        weights = _weights(self._spec, policy.flat_weights)
        envs.state, recorded = self._program.unroll(envs.state, weights, self._noise, steps)
        obs, final_obs, *others = jax.tree.map(lambda each: each[:steps], jax.device_get(recorded))
        self._fastest_step = min(self._fastest_step, (time.perf_counter() - began) / steps)
        share = min(_MOST_INFERENCE, self._program.inference_seconds / self._fastest_step)
        rewards, terminated, done, movers, outputs, actions = others
        ended = [each[done] for each in final_obs]
        return DeviceSteps(obs, ended, rewards, terminated, done, movers, outputs, actions, share)

    def memory(self) -> int:
        return self._program.memory


@lru_cache(maxsize=32)  # a sweep makes new envs of the same sizes for every repeat
def _compiled(batch: Batch, spec: PolicySpec, envs: int, rows: int, device: Any) -> _Program:
    state = batch.reset(jax.device_put(jax.random.PRNGKey(0), device), envs)
    weights = _weights(spec, np.zeros(spec.size, np.float32))
    noise = np.zeros((rows, envs, spec.spaces.actions.size), np.float32)
    unroll = jax.jit(partial(_unroll, batch, spec)).lower(state, weights, noise, 0).compile()
    _, (obs, *_) = unroll(state, weights, noise, 0)

    @jax.jit
    def policy_alone(weights: Any, obs: Any, noise: Any) -> Any:
        return jax.lax.map(lambda row: _act(spec, weights, *row), (obs, noise))

    seconds = math.inf
    for _ in range(_TIMINGS):
        began = time.perf_counter()
        jax.block_until_ready(policy_alone(weights, obs, noise))
        seconds = min(seconds, time.perf_counter() - began)
    sizes: Any = unroll.memory_analysis()
    memory = sizes.argument_size_in_bytes + sizes.output_size_in_bytes + sizes.temp_size_in_bytes
    return _Program(unroll, seconds / rows, memory)


def _weights(spec: PolicySpec, flat: Floats) -> Any:
    arrays = spec.unpack(flat)
    return arrays.shift, arrays.shift_remainder, arrays.scale, arrays.layers


def _act(spec: PolicySpec, weights: Any, parts: list[jax.Array], noise: jax.Array) -> Choice:
    acting, (shift, remainder, scale, layers) = DeviceActing(spec, jnp, jnp.asarray), weights
    x = acting.centred(parts, shift)
    x = (x - remainder if len(remainder) else x) * scale
    x = jnp.clip(x, -OBS_CLIP, OBS_CLIP) if spec.clips else x
    for index, (weight, bias) in enumerate(layers):
        if index:
            x = jnp.tanh(x) if spec.activation == "tanh" else jnp.maximum(x, 0)
        # A GPU would otherwise round to TF32, and the learner would see other probabilities.
        x = jnp.dot(x, weight, precision="highest") + bias
    return acting.choose(x, parts, noise)


def _unroll(
    batch: Batch, spec: PolicySpec, first: BatchState, weights: Any, noise: jax.Array, steps: Any
) -> Any:
    """Take `steps` steps, and return the last state and arrays with a row for each row of noise."""
    rows, envs = noise.shape[:2]
    parts_of = partial(flat_parts, spec.spaces.observations.parts, envs=envs)
    is_game = batch.env.players > 1

    def step(state: BatchState, row: Any) -> tuple[BatchState, Any]:
        choice = _act(spec, weights, parts_of(state.obs), noise[row])
        state, outcome = batch.step(state, choice.for_env)
        final_obs = [] if is_game else parts_of(outcome.final_obs)
        ends = outcome.terminated, outcome.terminated | outcome.truncated
        movers = state.movers if is_game else None
        return state, (parts_of(state.obs), final_obs, outcome.rewards, *ends, movers, *choice[:2])

    def step_and_record(row: Any, carried: Any) -> Any:
        state, values = step(carried[0], row)
        return state, jax.tree.map(lambda every, one: every.at[row].set(one), carried[1], values)

    one_row = jax.eval_shape(step, first, 0)[1]
    blank = jax.tree.map(lambda each: jnp.zeros((rows, *each.shape), each.dtype), one_row)
    return jax.lax.fori_loop(0, steps, step_and_record, (first, blank))
