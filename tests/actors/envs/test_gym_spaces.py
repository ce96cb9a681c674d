"""How Gymnasium's spaces are read, and which are refused."""

import numpy as np
import pytest
import torch
from gymnasium import spaces

from rollbench.actors.envs.gym_spaces import describe
from rollbench.actors.envs.packing import Packer
from rollbench.actors.policies.stochastic import StochasticSpec
from rollbench.core.data.spaces import Observations
from rollbench.core.data.weights import Weights
from rollbench.core.errors import BadInput
from rollbench.core.models.encoder import encoder_input
from rollbench.core.models.encoder_check import check_encoder
from rollbench.learner.networks.preprocessing import build_preprocessor

BOX, TWO = spaces.Box(-1, 1, (3,)), spaces.Discrete(2)


def test_a_lone_box_or_discrete_is_not_packed():
    assert describe(BOX, TWO).observations == Observations((3,))
    assert describe(spaces.Box(0, 255, (128,), np.uint8), TWO).observations.dtype == "uint8"
    assert describe(spaces.Discrete(3, start=2), TWO).observations == Observations(
        (), "int64", 3, 2
    )


@pytest.mark.parametrize(
    ("shape", "to_channels_first"),
    [
        ((84, 84, 4), (2, 0, 1)),
        ((4, 84, 84), (0, 1, 2)),
        ((210, 160, 3), (2, 0, 1)),
        ((8, 8, 20), (2, 0, 1)),
        ((20, 8, 8), (0, 1, 2)),
        ((4, 12, 16, 3), (0, 3, 1, 2)),
        ((12, 16), (0, 1)),
    ],
)
def test_an_image_reaches_a_network_channels_first_between_0_and_1(shape, to_channels_first):
    box = spaces.Box(0, 255, shape, np.uint8, seed=0)
    space, image = describe(box, TWO).observations, box.sample()
    row = torch.from_numpy(Packer(space)(image, {})[None])
    assert row.nbytes == image.nbytes
    expected = image.transpose(to_channels_first)
    expected = expected.reshape(1, -1, *expected.shape[-2:]) / 255
    np.testing.assert_allclose(encoder_input(space.parts, torch.zeros(1, 0), [row]), expected, 1e-6)


def test_atari_frames_get_the_nature_cnn():
    parts = describe(spaces.Box(0, 255, (4, 84, 84), np.uint8), TWO).observations.parts
    encoder = check_encoder(None, parts)
    assert (encoder.size, encoder.features) == (8224 + 32832 + 36928 + 3136 * 512 + 512, 512)


def test_actors_and_the_learner_read_every_dtype_as_gymnasium_flattens_it():
    dtypes = "bool int8 uint16 float16 int32 uint32 float32 int64 uint64 float64".split()  # noqa: SIM905
    boxes = [spaces.Box(0, 1 if d == "bool" else 99, (3, 1), np.dtype(d).type) for d in dtypes]
    codes = spaces.MultiDiscrete([[2, 3], [4, 1]], start=[[-1, 0], [7, 7]])
    nest = spaces.Tuple([*boxes, codes, spaces.MultiBinary([2, 2]), spaces.Discrete(3)], seed=0)
    space, samples = describe(nest, TWO).observations, [nest.sample() for _ in range(5)]
    rows = np.array([Packer(space)(sample, {}) for sample in samples])
    expected = np.float32([spaces.flatten(nest, sample) for sample in samples])
    np.testing.assert_array_equal(space.encode(rows), [spaces.flatten(nest, s) for s in samples])
    encoder, stored = build_preprocessor(space, True, torch.device("cpu")), torch.from_numpy(rows)
    np.testing.assert_array_equal(encoder.encode(stored, torch.empty(expected.shape)), expected)
    encoder.observe(stored)  # normalises the Box parts, but not the discrete or binary ones
    normalised = encoder.encode(stored, torch.empty(expected.shape)).numpy()
    np.testing.assert_allclose(normalised[:, :30].mean(0), 0, atol=1e-5)
    np.testing.assert_array_equal(normalised[:, 30:], expected[:, 30:])


@pytest.mark.parametrize(
    "actions",
    [
        spaces.MultiDiscrete([[2, 5], [1, 3]], np.int8, start=[[-9, 0], [4, 100]]),
        spaces.MultiDiscrete([4]),
        spaces.MultiBinary([2, 3]),
        spaces.Box(np.float32([0, -np.inf, 5, 0.1]), np.float32([np.inf, -2, 5, 0.3])),
        spaces.Box(np.finfo(float).min, np.finfo(float).max, (2,), np.float64),
        spaces.Box(3, 9, (2, 2), np.uint8),
    ],
    ids=str,
)
def test_every_action_is_in_the_space(actions):
    spec, rng = StochasticSpec(describe(BOX, actions), (4,)), np.random.default_rng(0)
    policy = spec.build(1, 200)
    policy.load(Weights(0, rng.standard_normal(spec.size, np.float32)))
    policy.begin_rollout(rng)
    drawn = policy.act(rng.standard_normal((200, 3)), None, 0)
    assert all(map(actions.contains, drawn)) and np.isfinite(drawn).all()
    assert len(np.unique(drawn, axis=0)) > 2


@pytest.mark.parametrize(
    ("observations", "actions", "message"),
    [
        (spaces.Dict(a=spaces.Tuple([BOX, spaces.Text(5)])), TWO, r"a\.1 is a Text.*FilterObs"),
        (spaces.Sequence(BOX), TWO, "Sequence.*pad"),
        (spaces.Dict(), TWO, "no numbers"),
        (spaces.Discrete(10**12), TWO, "categories.*MultiDiscrete"),
        (spaces.Dict({"a.b": BOX, "a": spaces.Dict(b=BOX)}), TWO, "same dotted name"),
        (spaces.Dict(action_mask=BOX), TWO, "has 3 entries.*needs 2"),
        (BOX, spaces.Box(0, 1, (0,)), "empty"),
    ],
)
def test_an_unsupported_space_is_refused_with_advice(observations, actions, message):
    with pytest.raises(BadInput, match=message):
        describe(observations, actions)
