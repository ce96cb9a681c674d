"""The steps that let today's code read results, checkpoints and policies from earlier releases.

Each step handles one way in which an older file differs, and leaves a current file unchanged.
A field that was merely added needs no step, because its default stands for "not recorded".
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from rollbench.config.settings import Settings
from rollbench.core.data.spaces import Array, Floats, Spaces
from rollbench.core.metrics.sizing import Sizing
from rollbench.core.models.policy import PolicySpec
from rollbench.core.user_code.loading import names_a_file
from rollbench.results.common import RunResult
from rollbench.results.sweep import Point
from rollbench.results.training import TrainResult

if TYPE_CHECKING:  # Reading a result must not import Gymnasium.
    from rollbench.actors.envs.environment import Environment

# result.json


def upgrade_result(result: RunResult) -> None:
    """Apply the steps that every result needs when it is loaded. The result is changed in place."""
    record_inference_in_actors(result)
    if isinstance(result, TrainResult):
        fill_learning_curve(result)
        drop_stale_evaluation(result)


def record_inference_in_actors(result: RunResult) -> None:
    """Add `inference: actor` to the settings of a run from before that was a choice.

    Otherwise a resumed sweep would get `auto`, and might measure its last repeats in another way.
    """
    if "max_restarts" in result.config:  # only runs with actors have this setting
        result.config.setdefault("inference", "actor")


def fill_learning_curve(result: TrainResult) -> None:
    """Copy the learning curve from `training`, the only place where the first release kept it."""
    if result.training and not result.curve:
        result.curve = list(result.training.curve)


def drop_stale_evaluation(result: TrainResult) -> None:
    """Clear an evaluation that scored an earlier policy than the saved one.

    When the first release resumed a run, it kept the old score until training had finished again.
    That score stays in the learning curve.
    """
    evaluation = result.evaluation
    if evaluation and result.status != "complete" and evaluation.samples < result.samples:
        result.evaluation = None


def sizing_from_settings(point: Point, settings: Settings, learner_threads: int) -> Sizing | None:
    """Rebuild the `sizing` of a point that was stored without one, except for its message sizes.

    Return None for a user's own algorithm, whose batch sizes only its code could tell.
    """
    if names_a_file(settings.algo):
        return None
    return Sizing.of(
        settings.algorithm_options.demand,
        actors=point.actors,
        columns=point.envs_per_actor,
        fixed_length=settings.rollout_length,
        learner_threads=learner_threads,
        backend=settings.backend,
        vectorization=settings.vectorization,
    )


# checkpoint.npz and policy.npz


def pad_shift_remainders(weights: Floats, spec: PolicySpec) -> Floats:
    """Append the zeros that the weights of format 1 lack for high-precision observations.

    If float32 cannot hold the observations exactly, format 2 stores their mean as a float32 value
    plus a remainder. Format 1 stored only the float32 value.
    """
    lacks_remainders = weights.shape == (spec.size - spec.shift_remainders,)
    return np.pad(weights, (0, spec.shift_remainders)) if lacks_remainders else weights


def upgrade_policy_weights(weights: Floats, spec: PolicySpec, format_version: int) -> Floats:
    """Return the weights of a policy file in the layout of the current format."""
    return pad_shift_remainders(weights, spec) if format_version == 1 else weights


def was_normalized(checkpoint: Mapping[str, Array]) -> bool:
    """Return whether an off-policy checkpoint was trained on normalised observations.

    Format 1 has no such entry, and its off-policy algorithms always used raw observations.
    """
    return bool(checkpoint.get("normalized", False))


def trained_spaces(checkpoint: Mapping[str, Array], environment: "Environment") -> Spaces:
    """Return the env's spaces as the checkpoint's policy saw them in training.

    A checkpoint may predate the use of an action mask from `info`, so the spaces are also tried
    without that mask. The first release stored no observation scales, because it took them from
    the env's declared spaces.
    """
    if "kinds" in checkpoint:
        for spaces in (environment.spaces, environment.spaces.without_info_mask()):
            if checkpoint["kinds"].tolist() == [part.kind for part in spaces.observations.parts]:
                return spaces.with_scales(checkpoint["scales"].tolist())
    return environment.declared_spaces or environment.spaces
