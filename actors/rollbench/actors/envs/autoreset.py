"""Determines a vector env's autoreset mode, from its metadata or by stepping it."""

import time
from collections.abc import Callable, Iterator
from itertools import count, islice
from typing import Any, NamedTuple

import numpy as np
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from rollbench.actors.envs.adapter import VectorEnv
from rollbench.actors.envs.apis import layers, tensor_layer
from rollbench.actors.envs.fitting import fitted, reset_values, step_values
from rollbench.actors.envs.nested_actions import nested
from rollbench.actors.envs.packing import final_observations, packer
from rollbench.actors.envs.sb3 import FromVecEnv
from rollbench.actors.policies.actions import random_allowed_actions
from rollbench.core.data.spaces import Spaces
from rollbench.core.errors import BadInput

_SECONDS, _MOST_STEPS = 3.0, 20_000
_REPLAYS = 6
_SHORTEST_EPISODE = 3  # after a shorter episode than this, one of a single step is no surprise
_NO_FINAL = (
    'The vector env resets in the step that ends an episode, and {}. Without info["final_obs"], an '
    "episode that a time limit cuts off is bootstrapped from the observation one step earlier, "
    "which makes values slightly wrong. Terminations and the counts are not affected."
)


class _Step(NamedTuple):
    """The outcome of one step for the first copy of a vector env."""

    obs: bytes
    reward: float
    done: bool
    gave_final: bool


def declared(envs: VectorEnv) -> AutoresetMode | None:
    """Return the autoreset mode that the vector env declares, or None if it declares none."""
    # Gymnasium 1.2 writes the mode into metadata that all instances of a class share.
    own = (getattr(layer, "autoreset_mode", None) for layer in layers(envs))
    mode = next(filter(None, own), None) or envs.metadata.get("autoreset_mode")
    return AutoresetMode(mode) if mode else None


def find(
    envs: VectorEnv, spaces: Spaces, stated: AutoresetMode | None
) -> tuple[AutoresetMode | None, tuple[str, ...]]:
    """Return the vector env's autoreset mode, and any warnings for the user.

    `stated` is the value of --autoreset, if given. The mode is None if the env declares none and no
    episode ended during the test; that only becomes an error if an episode ends in the run.
    """
    mode = stated or declared(envs)
    tensors = tensor_layer(envs)
    trusted = any(isinstance(each, SyncVectorEnv | FromVecEnv) for each in layers(envs))
    trusted |= tensors is not None and tensors.library == "jax"
    if mode and (mode is not AutoresetMode.SAME_STEP or trusted):
        return mode, ()
    steps: list[_Step] = []
    deadline = time.perf_counter() + _SECONDS
    ends: list[int] = []
    for step in islice(_play(envs, spaces), _MOST_STEPS):
        ends += [len(steps)] * step.done
        steps.append(step)
        known = ends and (mode or steps[ends[0]].gave_final or len(ends) > 1)
        if known or time.perf_counter() > deadline:
            break
    if tensors and not mode:
        _refuse_if_never_reset(ends)
        if not isinstance(tensors.adapted_env, VectorEnv):  # Isaac Lab's and rsl_rl's convention
            mode = AutoresetMode.SAME_STEP
    if not ends:
        unseen = "no episode ended in time to show whether it gives the final observation"
        return mode, (_NO_FINAL.format(unseen),) if mode else ()
    if steps[ends[0]].gave_final:
        return AutoresetMode.SAME_STEP, ()
    mode = mode or _from_behaviour(steps, ends, lambda *change: _play(envs, spaces, *change))
    same_step = mode is AutoresetMode.SAME_STEP
    return mode, (_NO_FINAL.format("gives no final observation"),) * same_step


def _refuse_if_never_reset(ends: list[int]) -> None:
    """Raise `BadInput` if a batched env seems not to reset a copy whose episode has ended.

    `ends` lists the steps at which the first copy was done. One that is not reset stays done.
    """
    if len(ends) > 1 and ends[0] >= _SHORTEST_EPISODE and ends[1] == ends[0] + 1:
        raise BadInput(
            "the batched env does not reset a copy whose episode has ended. Reset it within "
            "step(), as Isaac Lab does. For ManiSkill, name its ManiSkillVectorEnv. If episodes "
            "can really last one step, pass --autoreset same-step."
        )


def _from_behaviour(
    steps: list[_Step], ends: list[int], play: Callable[..., Iterator[_Step]]
) -> AutoresetMode:
    """Infer the autoreset mode from the step that follows the end of an episode.

    Under next-step autoreset, that step gives no reward and ignores its action. Under same-step
    autoreset it is a real step. Raises `BadInput` if the evidence is unclear.
    """

    def is_real(at: int) -> bool:
        """Return whether step `at` is real: it gives a reward or depends on its action.

        The dependence is tested by replaying the same steps with another action at step `at`.
        """
        if steps[at].reward:
            return True
        for other in range(_REPLAYS):  # the first replay is unchanged, to test determinism
            replay = list(islice(play(at, other), at + 1))
            if replay[:at] != steps[:at] or (not other and replay[at] != steps[at]):
                return False
            if replay[at] != steps[at]:
                return True
        return False

    after = ends[0] + 1
    if after < len(steps) and not steps[after].done:  # an env that never resets stays done
        if not is_real(after):
            if is_real(0):
                return AutoresetMode.NEXT_STEP
        elif len(ends) > 1:
            return AutoresetMode.SAME_STEP
    raise BadInput(
        "the vector env does not declare its autoreset mode, and rollbench could not detect the "
        "mode by stepping it. Pass --autoreset same-step if the step that ends an episode returns "
        "the next episode's first observation, next-step if the following step returns it, or "
        "disabled if the env waits for a call to reset()."
    )


def _play(envs: VectorEnv, spaces: Spaces, at: int = -1, other: int = 0) -> Iterator[_Step]:
    """Reset the vector env and step it with the same seed and random actions on every call.

    A nonzero `other` selects different actions for step number `at` only.
    """
    pack, shape = packer(spaces.observations, envs.num_envs), (envs.num_envs,)
    obs = pack(*reset_values(envs.reset(seed=0)))
    for index in count():
        rng = np.random.default_rng([index, other * (index == at)])
        result: Any = envs.step(nested(spaces.nest, random_allowed_actions(spaces, obs, rng)))
        raw, *numbers, info = step_values(result)
        obs = pack(raw, info)
        reward, *flags = (fitted(each, shape, float, "reward or flag")[0] for each in numbers)
        yield _Step(obs[0].tobytes(), reward, any(flags), final_observations(info) is not None)
