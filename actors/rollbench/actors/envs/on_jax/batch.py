"""Steps many copies of a functional env at once, and resets those whose episodes end."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from rollbench.actors.envs.on_jax.functional import BATCH_AXIS, FunctionalEnv, space_like
from rollbench.core.errors import Misfit


class BatchState(NamedTuple):
    """Everything that a batch of envs carries from one step to the next."""

    key: jax.Array
    states: Any
    obs: Any
    movers: jax.Array  # the player whose turn it is in each env


class BatchOutcome(NamedTuple):
    """The rewards, flags and final observations of one step of a batch of envs."""

    final_obs: Any  # the observations before any reset
    rewards: jax.Array  # [envs], or [envs, players] in a game
    terminated: jax.Array
    truncated: jax.Array


class Batch:
    """The compiled `reset(key, count)` and `step(state, actions)` of a batch of one env.

    It holds no state, so every batch of that env in a process can share its compiled code.
    """

    def __init__(self, env: FunctionalEnv) -> None:
        self.env = env
        # With `jit`, each of the env's functions is traced only once, which saves seconds in Brax.
        self._reset_one, self._step_one = jax.jit(env.reset), jax.jit(env.step)
        self._like = self._state_and_obs_types()
        self.observation_space = env.observation_space or space_like(self._like[1])
        self.reset, self.step = jax.jit(self._reset, static_argnums=1), jax.jit(self._step)

    def _state_and_obs_types(self) -> Any:
        """Return the shapes and dtypes that hold the results of both `reset` and `step`.

        A compiled loop needs fixed types, but an env may begin with `0` and go on with floats.
        """
        key = jax.random.PRNGKey(0)
        first = jax.eval_shape(self._reset_one, key)
        action = jax.tree.map(jnp.asarray, self.env.action_space.sample())
        # `step` may refer to the batch's axis, so it is traced as a batch of one copy.
        batch_of_one = jax.vmap(self._step_one, None, axis_name=BATCH_AXIS, axis_size=1)
        stepped = jax.eval_shape(batch_of_one, key, first[0], action)[:2]
        later = jax.tree.map(lambda each: each.update(shape=each.shape[1:]), stepped)
        forms: list[object] = [jax.tree.structure(first), jax.tree.structure(later)]
        if forms[0] != forms[1]:
            raise Misfit(
                "reset() and step() must return states and observations of the same structure, "
                f"but gave {forms[0]} and {forms[1]}"
            )

        def widest(one: Any, other: Any) -> Any:
            same = one.dtype == other.dtype
            dtype = one.dtype if same else jnp.promote_types(one.dtype, other.dtype)
            return jax.ShapeDtypeStruct(jnp.broadcast_shapes(one.shape, other.shape), dtype)

        return jax.tree.map(widest, first, later)

    def _typed(self, state_and_obs: Any) -> Any:
        def cast(value: Any, like: Any) -> Any:
            return jnp.broadcast_to(jnp.asarray(value, like.dtype), like.shape)

        return jax.tree.map(cast, state_and_obs, self._like)

    def _fresh(self, key: jax.Array, count: int) -> Any:
        keys = jax.random.split(key, count)
        return jax.vmap(lambda each: self._typed(self._reset_one(each)))(keys)

    def _carried(self, key: jax.Array, states: Any, obs: Any) -> BatchState:
        count = len(jax.tree.leaves(obs)[0])
        movers = jax.vmap(self.env.mover, axis_size=count)(states)
        return BatchState(key, states, obs, jnp.asarray(movers, jnp.int32))

    def _reset(self, key: jax.Array, count: int) -> BatchState:
        key, reset_key = jax.random.split(key)
        return self._carried(key, *self._fresh(reset_key, count))

    def _step(self, before: BatchState, actions: Any) -> tuple[BatchState, BatchOutcome]:
        count, players = len(before.movers), self.env.players

        def step_one(key: jax.Array, state: Any, action: Any) -> Any:
            step = self._step_one(key, state, action)
            reward = jnp.asarray(step.reward, jnp.float32).reshape((players,) * (players > 1))
            flags = (jnp.asarray(each, bool).reshape(()) for each in step[3:])
            return self._typed((step.state, step.obs)), reward, *flags

        key, step_key, reset_key = jax.random.split(before.key, 3)
        stepped, rewards, terminated, truncated = jax.vmap(step_one, axis_name=BATCH_AXIS)(
            jax.random.split(step_key, count), before.states, actions
        )
        done = terminated | truncated

        def with_resets() -> Any:
            def chosen(fresh: jax.Array, old: jax.Array) -> jax.Array:
                return jax.vmap(jax.lax.select)(done, fresh, old)

            return jax.tree.map(chosen, self._fresh(reset_key, count), stepped)

        # A reset can cost as much as a step, so it is skipped while no episode ends.
        after = self._carried(key, *jax.lax.cond(done.any(), with_resets, lambda: stepped))
        return after, BatchOutcome(stepped[1], rewards, terminated, truncated)
