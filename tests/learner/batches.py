"""Random batches of any shape, for the learner's tests and benchmark."""

import numpy as np

from rollbench.core.data.batches import ReplayBatch, SegmentBatch, TransitionBatch
from rollbench.core.data.rollout import STATES, Rollout
from rollbench.core.data.spaces import Array, BoxActions, Observations, PackedObservations
from rollbench.core.models.policy import PolicySpec
from rollbench.core.options.learning import AlgorithmOptions, OffPolicyOptions


def box(size: int) -> BoxActions:
    return BoxActions((size,), (-1.0,) * size, (1.0,) * size)


def random_obs(
    space: Observations | PackedObservations, rows: tuple[int, ...], rng: np.random.Generator
) -> Array:
    if isinstance(space, PackedObservations):
        obs = np.zeros((*rows, space.nbytes), np.uint8)
        for part, values in zip(space.parts, space.split(obs), strict=True):
            values[...] = rng.integers(0, 256 if part.kind == "image" else 3, values.shape)
        return obs
    if space.categories:
        return rng.integers(space.start, space.start + space.categories, rows).astype(space.dtype)
    if space.dtype == "uint8":
        return rng.integers(0, 256, rows + space.shape, np.uint8)
    return rng.normal(1, 2, rows + space.shape).astype(space.dtype)


def random_batch(
    spec: PolicySpec,
    settings: AlgorithmOptions,
    rng: np.random.Generator,
    ending: float = 0.05,
) -> ReplayBatch:
    """Return a random batch that suits the policy and the algorithm's options.

    `ending` is the chance that a row ends its segment (on-policy) or its episode (off-policy).
    """
    space, size, n = spec.spaces.observations, spec.spaces.actions.size, settings.batch_size
    if isinstance(settings, OffPolicyOptions):
        rows, counts = (settings.steps_per_update, n), spec.spaces.actions.counts
        drawn = rng.integers(0, counts, (*rows, 1)) if counts else rng.uniform(-1, 1, (*rows, size))
        return TransitionBatch(
            obs=random_obs(space, rows, rng),
            actions=drawn.astype(np.int32 if counts else np.float32),
            rewards=rng.standard_normal(rows, np.float32),
            next_obs=random_obs(space, rows, rng),
            discounts=np.float32(0.99) * (rng.random(rows) >= ending),
            weights=rng.uniform(0.2, 1, rows).astype(np.float32),
        )
    if counts := spec.spaces.actions.counts:
        actions = rng.integers(0, counts, (n, len(counts)))
        log_probs = np.full(n, -np.log(counts).sum())
    else:
        actions = rng.standard_normal((n, size), np.float32)
        log_probs = -0.5 * (actions**2 + np.log(2 * np.pi)).sum(1)
    last = np.append(rng.random(n - 1) < ending, True)
    rollout = Rollout(
        obs=random_obs(space, (n,), rng),
        actions=actions,
        # These log-probabilities are near the untrained policy's, but far enough from them that
        # some ratios are clipped on each side.
        extras={"log_probs": (log_probs + rng.normal(0, 0.2, n)).astype(np.float32)},
        rewards=rng.standard_normal(n, np.float32),
        terminated=last & (rng.random(n) < 0.5),
        last=last,
        last_obs=random_obs(space, (int(last.sum()),), rng),
    )
    # The mask must allow the actions that were taken.
    if isinstance(space, PackedObservations) and space.mask_parts:
        firsts = np.cumsum(counts) - counts
        np.put_along_axis(space.split(rollout.obs)[space.mask_parts[0]], actions + firsts, 1, 1)
    if memory := spec.memory:
        rollout.extras[STATES] = rng.uniform(-1, 1, (n, memory.state_size)).astype(np.float32)
        rollout = rollout.in_sequences(memory.sequence_length)
    return SegmentBatch(rollout, rng.uniform(0.2, 1, n).astype(np.float32))
