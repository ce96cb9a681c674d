"""Each migration step repairs an older file, and leaves a current one unchanged."""

from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from rollbench.algorithms.registry import ALGORITHMS
from rollbench.analysis.forecast.inputs import settings_at
from rollbench.config.settings import Settings
from rollbench.core.data.spaces import (
    MASK,
    DiscreteActions,
    Observations,
    PackedObservations,
    Part,
    Spaces,
)
from rollbench.results import migrations, store
from tests import fakes

RELEASES = Path(__file__).parents[1] / "release"
FIRST, SECOND = RELEASES / "1e8a926", RELEASES / "12d73d7"


def reloaded(result, folder):
    return store.load(store.save(result, folder))


def test_a_training_result_of_the_first_release_gets_its_learning_curve():
    result = store.load(FIRST / "ppo")
    assert len(result.curve) == 2 and result.curve == result.training.curve


def test_a_stored_learning_curve_is_kept(tmp_path):
    curve = fakes.training().curve[:3]
    assert reloaded(fakes.train(curve=curve), tmp_path).curve == curve


@pytest.mark.parametrize(
    ("status", "samples", "stale"),
    [("interrupted", 90_000, True), ("interrupted", 80_000, False), ("complete", 90_000, False)],
)
def test_the_score_of_an_earlier_policy_is_dropped_but_stays_in_the_curve(
    status, samples, stale, tmp_path
):
    stored = fakes.train(status=status, samples=samples, curve=[])  # Scored at 80,000 samples.
    result = reloaded(stored, tmp_path)
    assert result.evaluation == (None if stale else stored.evaluation)
    assert result.curve[-1] == stored.evaluation


def test_a_rebuilt_sizing_equals_the_recorded_one_except_for_the_message_sizes():
    result = store.load(SECOND / "sweep")
    for point in result.points:
        settings, threads = settings_at(result, point), result.threads["learner"]
        rebuilt = migrations.sizing_from_settings(point, settings, threads)
        assert rebuilt == replace(point.sizing, bytes=None)


def test_the_sizing_of_a_users_own_algorithm_cannot_be_rebuilt():
    settings = Settings.parse({"env": "CartPole-v1"}).model_copy(update={"algo": "a2c.py:A2C"})
    assert migrations.sizing_from_settings(fakes.pending(1), settings, 1) is None


def test_only_weights_of_format_1_are_padded_with_zero_remainders():
    spec = ALGORITHMS["ppo"].policy(Spaces(Observations((3,), "float64"), DiscreteActions(2)), (4,))
    short, whole = np.ones(spec.size - 3, np.float32), np.ones(spec.size, np.float32)
    assert migrations.upgrade_policy_weights(short, spec, 1).tolist() == [*short, 0, 0, 0]
    assert migrations.upgrade_policy_weights(short, spec, 2) is short
    assert migrations.pad_shift_remainders(whole, spec) is whole


def test_a_checkpoint_without_the_entry_was_trained_on_raw_observations():
    with np.load(SECOND / "sac/checkpoint.npz") as checkpoint:
        assert not migrations.was_normalized(checkpoint)
    assert migrations.was_normalized({"normalized": np.array(True)})


def spaces(scale, masked):
    parts = [Part(("x",), (2,), "uint8", "levels", scale)]
    parts += [Part((MASK,), (2,), "bool", "info")] * masked
    return Spaces(PackedObservations(tuple(parts), (1,) * masked), DiscreteActions(2))


@pytest.mark.parametrize(
    ("checkpoint", "scale", "masked"),
    [
        ({"kinds": ["levels", "info"], "scales": [0.5, 1]}, 0.5, True),
        ({"kinds": ["levels"], "scales": [0.5]}, 0.5, False),
        ({}, 0.25, False),
    ],
    ids=["current", "before masks in info", "before stored scales"],
)
def test_a_checkpoint_keeps_the_spaces_that_it_was_trained_with(checkpoint, scale, masked):
    environment = SimpleNamespace(spaces=spaces(1, True), declared_spaces=spaces(0.25, False))
    arrays = {name: np.array(values) for name, values in checkpoint.items()}
    trained = migrations.trained_spaces(arrays, environment)
    assert (trained.observations.parts[0].scale, trained.masked) == (scale, masked)
