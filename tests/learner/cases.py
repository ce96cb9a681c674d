"""Small learning problems that together exercise every branch of the learner."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from rollbench.actors.policies.epsilon_greedy import EpsilonGreedySpec
from rollbench.actors.policies.squashed import SquashedSpec
from rollbench.actors.policies.stochastic import StochasticSpec
from rollbench.core.data.batches import ReplayBatch, UpdateOutcome
from rollbench.core.data.spaces import (
    DiscreteActions,
    MultiDiscreteActions,
    Observations,
    PackedObservations,
    Part,
    Spaces,
)
from rollbench.core.models.encoder_check import check_encoder
from rollbench.core.models.policy import PolicySpec
from rollbench.core.options.learning import AlgorithmOptions
from rollbench.core.user_code.loading import UserCode
from rollbench.learner.compute import build
from rollbench.learner.dqn.options import DQNOptions
from rollbench.learner.dqn.update import DQNUpdate
from rollbench.learner.interface import Learner
from rollbench.learner.ppo.options import PPOOptions
from rollbench.learner.ppo.update import PPOUpdate
from rollbench.learner.sac.options import SACOptions
from rollbench.learner.sac.update import SACUpdate
from tests.learner.batches import box, random_batch

CPU = torch.device("cpu")
UPDATES = {"ppo": PPOUpdate, "sac": SACUpdate, "dqn": DQNUpdate}


def changed(options, **changes):
    return options.parse(options.model_dump() | changes)


def build_update(spec, *arguments):
    return UPDATES[spec.algo](spec, *arguments)


def build_learner(spec, *arguments):
    return build.build_learner(UPDATES[spec.algo], spec, *arguments)


PPO = PPOOptions(batch_size=90, minibatch_size=30, epochs=2, max_steps=9 * 90)
SAC = SACOptions(batch_size=37, steps_per_update=3)
DQN = DQNOptions(batch_size=37, steps_per_update=3, target_period=4)

_VECTOR = Observations((5,))
_IMAGE = Observations((6, 4, 2), "uint8")
_INDEX = Observations((), "int32", categories=7, start=-2)
_MATRIX = Observations((3, 4), "float64")
_LONG = changed(PPO, batch_size=1100, minibatch_size=1100)
_BONUS = changed(PPO, entropy_coef=0.3, value_coef=0.2, max_grad_norm=0.9)
_LSTM = changed(PPO, recurrent="lstm", sequence_length=5, hidden=12)
_PARTS = (
    Part(("codes",), (2,), "int64", "codes", 1.0, (3, 4), (0, -1)),
    Part(("numbers",), (3,), "uint16"),
    Part(("action_mask",), (9,), "bool", "info"),
)
_NESTED, _MASKED = PackedObservations(_PARTS[:2]), PackedObservations(_PARTS, (2,))
_SEEING = PackedObservations((Part(("eye",), (9, 8, 2), "uint8", "image", 1 / 255), *_PARTS), (3,))
_EYE = PackedObservations(_SEEING.parts[:1])
_DIALS = MultiDiscreteActions((3,), (2, 4, 3), (0, 0, 0))
_OWN = UserCode(str(Path(__file__).parents[1] / "end_to_end/spaces/networks.py"), "Small")
_READER = UserCode(str(Path(__file__).with_name("networks.py")), "Reader")

CASES: dict[str, tuple[PolicySpec, AlgorithmOptions]] = {
    "ppo": (StochasticSpec(Spaces(_VECTOR, DiscreteActions(3)), (16, 16)), PPO),
    "ppo-gaussian": (StochasticSpec(Spaces(_MATRIX, box(2)), (19, 3, 33)), _BONUS),
    "ppo-image": (StochasticSpec(Spaces(_IMAGE, DiscreteActions(11)), (20,)), _BONUS),
    "ppo-one-hot": (StochasticSpec(Spaces(_INDEX, box(1)), (1, 9)), PPO),
    "ppo-raw": (StochasticSpec(Spaces(_VECTOR, box(10)), (12,)), changed(PPO, normalize=False)),
    "ppo-long": (StochasticSpec(Spaces(_VECTOR, box(2)), (9, 9)), _LONG),
    "ppo-choices": (StochasticSpec(Spaces(_NESTED, _DIALS), (16,)), _BONUS),
    "ppo-masked": (StochasticSpec(Spaces(_MASKED, _DIALS), (16, 9)), _BONUS),
    "dqn": (EpsilonGreedySpec(Spaces(_VECTOR, DiscreteActions(3)), (16, 16)), DQN),
    "dqn-image": (EpsilonGreedySpec(Spaces(_IMAGE, DiscreteActions(11)), (20,)), DQN),
    "dqn-one-hot": (EpsilonGreedySpec(Spaces(_INDEX, DiscreteActions(2)), (12, 9)), DQN),
    "dqn-masked": (EpsilonGreedySpec(Spaces(_MASKED, DiscreteActions(9)), (19, 7, 33)), DQN),
    "sac-nested": (SquashedSpec(Spaces(_NESTED, box(2)), (12,)), SAC),
    "sac": (SquashedSpec(Spaces(_VECTOR, box(1)), (16, 16)), SAC),
    "sac-deep": (SquashedSpec(Spaces(_MATRIX, box(10)), (19, 7, 33)), SAC),
    "sac-image": (SquashedSpec(Spaces(_IMAGE, box(3)), (20,)), SAC),
    "sac-one-hot": (SquashedSpec(Spaces(_INDEX, box(2)), (12, 9)), SAC),
}


def _with_encoder(spec, spaces, source):
    return spec(spaces, (12,), check_encoder(source, spaces.observations.parts))


# These take their gradients from autograd.
ENCODER_CASES = {
    "ppo-lstm": (StochasticSpec.of(_LSTM, Spaces(_MASKED, _DIALS), None), _LSTM),
    "ppo-batch-norm": (
        _with_encoder(StochasticSpec, Spaces(_VECTOR, box(2)), replace(_OWN, name="batch_norm")),
        PPO,
    ),
    "ppo-cnn": (_with_encoder(StochasticSpec, Spaces(_SEEING, _DIALS), None), PPO),
    "ppo-own": (_with_encoder(StochasticSpec, Spaces(_MATRIX, box(2)), _OWN), PPO),
    "ppo-own-lstm": (_with_encoder(StochasticSpec, Spaces(_MATRIX, box(2)), _READER), PPO),
    "sac-cnn": (
        _with_encoder(SquashedSpec, Spaces(_EYE, box(2)), None),
        SAC,
    ),
    "ppo-own-cnn": (
        _with_encoder(StochasticSpec, Spaces(_EYE, box(2)), replace(_OWN, name="Viewing")),
        PPO,
    ),
    "dqn-cnn": (_with_encoder(EpsilonGreedySpec, Spaces(_SEEING, DiscreteActions(9)), None), DQN),
    "dqn-own": (_with_encoder(EpsilonGreedySpec, Spaces(_MATRIX, DiscreteActions(3)), _OWN), DQN),
    "sac-own": (_with_encoder(SquashedSpec, Spaces(_NESTED, box(2)), _OWN), SAC),
}
ALL_CASES = CASES | ENCODER_CASES
BRANCHING = _with_encoder(
    StochasticSpec, Spaces(_VECTOR, box(2)), replace(_READER, name="Branching")
)


def batches(case: str) -> list[ReplayBatch]:
    """Return four batches for a case, ranging from one segment in all to one segment per row."""
    rng = np.random.default_rng(1)
    return [random_batch(*ALL_CASES[case], rng, ending) for ending in (0.1, 0, 1, 0.3)]


def first_step(case, kernels):
    """Return an update's state after one gradient step: weights, Adam's first moments, and more."""
    rng = np.random.default_rng(0)
    update = build_update(*ALL_CASES[case], CPU, rng, kernels)
    update.write(batches(case)[0], update.inputs, 0, rng)
    update.run(steps=1)
    return update.state()


def train(learner: Learner, batch: ReplayBatch) -> UpdateOutcome:
    learner.stage(batch)
    learner.launch()
    return learner.finish()


def train_overlapped(learner: Learner, sequence: list[ReplayBatch]) -> list[UpdateOutcome]:
    """Stage each batch while the one before it is in flight."""
    learner.stage(sequence[0])
    outcomes = []
    for following in [*sequence[1:], None]:
        learner.launch()
        if following is not None:
            learner.stage(following)
        outcomes.append(learner.finish())
    return outcomes


def assert_alike(
    ours: list[UpdateOutcome], theirs: list[UpdateOutcome], tolerance: float = 0
) -> None:
    for a, b in zip(ours, theirs, strict=True):
        assert a.weights.version == b.weights.version
        np.testing.assert_allclose(a.weights.flat, b.weights.flat, tolerance, tolerance)
        np.testing.assert_allclose(a.errors, b.errors, tolerance, tolerance)
        assert a.diagnostics == pytest.approx(b.diagnostics, 10 * tolerance, 10 * tolerance)
