"""Small learning problems that between them take every branch of the learner."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from rollbench.core.batches import Batch, Outcome
from rollbench.core.encoder_check import check_encoder
from rollbench.core.hyperparameters import PPOSettings, SACSettings
from rollbench.core.network_source import NetworkSource
from rollbench.core.spaces import (
    DiscreteActions,
    MultiDiscreteActions,
    Observations,
    PackedObservations,
    Part,
    Spaces,
)
from rollbench.core.weights import PolicySpec
from rollbench.learner.interface import Learner
from tests.learner.batches import box, random_batch

CPU = torch.device("cpu")
PPO = PPOSettings(batch_size=90, minibatch_size=30, epochs=2, learning_rate=1e-3, anneal_updates=9)
SAC = SACSettings(batch_size=37, steps_per_update=3, learning_rate=1e-3)

_VECTOR = Observations((5,))
_IMAGE = Observations((6, 4, 2), "uint8")
_INDEX = Observations((), "int32", categories=7, start=-2)
_MATRIX = Observations((3, 4), "float64")
_LONG = replace(PPO, batch_size=1100, minibatch_size=1100)
_BONUS = replace(PPO, entropy_coef=0.3)
_PARTS = (
    Part(("codes",), (2,), "int64", "codes", 1.0, (3, 4), (0, -1)),
    Part(("numbers",), (3,), "uint16"),
    Part(("action_mask",), (9,), "bool", "info"),
)
_NESTED, _MASKED = PackedObservations(_PARTS[:2]), PackedObservations(_PARTS, (2,))
_SEEING = PackedObservations((Part(("eye",), (9, 8, 2), "uint8", "image", 1 / 255), *_PARTS), (3,))
_DIALS = MultiDiscreteActions((3,), (2, 4, 3), (0, 0, 0))
_OWN = NetworkSource(str(Path(__file__).parents[1] / "spaces/networks.py"), "Small")

CASES: dict[str, tuple[PolicySpec, PPOSettings | SACSettings]] = {
    "ppo": (PolicySpec("ppo", Spaces(_VECTOR, DiscreteActions(3)), (16, 16)), PPO),
    "ppo-gaussian": (PolicySpec("ppo", Spaces(_MATRIX, box(2)), (19, 3, 33)), _BONUS),
    "ppo-image": (PolicySpec("ppo", Spaces(_IMAGE, DiscreteActions(11)), (20,)), _BONUS),
    "ppo-one-hot": (PolicySpec("ppo", Spaces(_INDEX, box(1)), (1, 9)), PPO),
    "ppo-raw": (PolicySpec("ppo", Spaces(_VECTOR, box(10)), (12,)), replace(PPO, normalize=False)),
    "ppo-long": (PolicySpec("ppo", Spaces(_VECTOR, box(2)), (9, 9)), _LONG),
    "ppo-choices": (PolicySpec("ppo", Spaces(_NESTED, _DIALS), (16,)), _BONUS),
    "ppo-masked": (PolicySpec("ppo", Spaces(_MASKED, _DIALS), (16, 9)), _BONUS),
    "sac-nested": (PolicySpec("sac", Spaces(_NESTED, box(2)), (12,)), SAC),
    "sac": (PolicySpec("sac", Spaces(_VECTOR, box(1)), (16, 16)), SAC),
    "sac-deep": (PolicySpec("sac", Spaces(_MATRIX, box(10)), (19, 7, 33)), SAC),
    "sac-image": (PolicySpec("sac", Spaces(_IMAGE, box(3)), (20,)), SAC),
    "sac-one-hot": (PolicySpec("sac", Spaces(_INDEX, box(2)), (12, 9)), SAC),
}


def _with_encoder(algo, spaces, source):
    return PolicySpec(algo, spaces, (12,), check_encoder(source, spaces.observations.parts))


# These have no fast path.
ENCODER_CASES = {
    "ppo-cnn": (_with_encoder("ppo", Spaces(_SEEING, _DIALS), None), PPO),
    "ppo-own": (_with_encoder("ppo", Spaces(_MATRIX, box(2)), _OWN), PPO),
    "sac-cnn": (
        _with_encoder("sac", Spaces(PackedObservations(_SEEING.parts[:1]), box(2)), None),
        SAC,
    ),
    "sac-own": (_with_encoder("sac", Spaces(_NESTED, box(2)), _OWN), SAC),
}
ALL_CASES = CASES | ENCODER_CASES


def batches(case: str) -> list[Batch]:
    """From one segment in all to one per row, and back."""
    rng = np.random.default_rng(1)
    return [random_batch(*ALL_CASES[case], rng, ending) for ending in (0.1, 0, 1, 0.3)]


def train(learner: Learner, batch: Batch) -> Outcome:
    learner.stage(batch)
    learner.launch()
    return learner.finish()


def train_overlapped(learner: Learner, sequence: list[Batch]) -> list[Outcome]:
    """Stage each batch while the one before it is in flight."""
    learner.stage(sequence[0])
    outcomes = []
    for following in [*sequence[1:], None]:
        learner.launch()
        if following is not None:
            learner.stage(following)
        outcomes.append(learner.finish())
    return outcomes


def assert_alike(ours: list[Outcome], theirs: list[Outcome], tolerance: float = 0) -> None:
    for a, b in zip(ours, theirs, strict=True):
        assert a.weights.version == b.weights.version
        np.testing.assert_allclose(a.weights.flat, b.weights.flat, tolerance, tolerance)
        np.testing.assert_allclose(a.errors, b.errors, tolerance, tolerance)
