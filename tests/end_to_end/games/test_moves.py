"""A sample of a turn-based game is one move, with its player's reward and next observation."""

from contextlib import closing

import numpy as np
import pytest

from rollbench.core.data.rollout import Rollout
from rollbench.core.data.weights import Weights
from tests import needs
from tests.end_to_end.games.boards import named
from tests.end_to_end.habits.using import planned

# For each move, counted from 0: its reward excluding action ÷ 10, and the player's next
# observation.
TOLLS = {
    0: (1 + 200 + 300, [3, 0]),
    1: (2 + 300 + 400, [4, 1]),
    2: (3, None),
    3: (4 + 500, [5, 0]),
    4: (5 + 600, [6, 1]),
    5: (6 + 700, [7, 0]),
    6: (7, [7, 1]),
}


def hand_offs(job, count):
    """Collect `count` rollouts, each with a new version of the weights."""
    with closing(job.build_collector(0)) as collector:
        flat, taken = np.zeros(job.collector.policy.size, np.float32), []
        for version in range(count):
            collector.policy.load(Weights(version, flat))
            taken.append(collector.collect())
    return taken


def joined(taken):
    return Rollout.join([r for each in taken for _, r in (*each.late, (0, each.rollout))])


@pytest.mark.parametrize("truncate", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {"rollout_length": 1},
        {"rollout_length": 5, "vectorization": "async"},
        {"rollout_length": 5, "vectorization": "threads", "step_ready": 0.5},
        {"rollout_length": 16, "recurrent": "gru"},
    ],
)
def test_a_move_gets_all_that_its_player_was_paid_before_their_next_turn(options, truncate):
    job = planned(named("Tolls"), env_kwargs={"truncate": truncate}, **options)
    taken = hand_offs(job, 30)
    rollout = joined(taken)
    assert len(rollout) + taken[-1].under_way >= 30 * job.collector.rollout_size > len(rollout) - 1
    assert len(np.unique(rollout.actions)) == 2
    rows = rollout.obs, rollout.actions, rollout.rewards, rollout.next_obs(), rollout.terminated
    for obs, (action,), reward, next_obs, terminated in zip(*rows, strict=True):
        paid, view = TOLLS[int(obs[0])]
        assert reward == pytest.approx(paid + action / 10)
        assert terminated == (view is None or (view[0] == 7 and not truncate))
        assert terminated or next_obs.tolist() == view


def test_every_move_is_one_sample_and_keeps_the_version_that_chose_it():
    taken = hand_offs(planned(named("FirstWins"), rollout_length=2, envs_per_actor=1), 3)
    moves = [
        (version, int(move))
        for each in taken
        for version, rollout in (*each.late, (each.version, each.rollout))
        for move in rollout.obs[:, 0]
    ]
    assert sorted(moves) == [(0, 0), (0, 1), (1, 0), (1, 2), (2, 1), (2, 2)]
    assert [each.under_way for each in taken] == [1, 1, 0]


@pytest.mark.parametrize("wrapper", [[], ["pettingzoo.utils.wrappers:BaseParallelWrapper"]])
def test_the_waiting_player_is_no_sample_behind_pettingzoos_converter(wrapper):
    needs.module("pettingzoo")
    converter = "pettingzoo.utils.conversions:turn_based_aec_to_parallel"
    game = "pettingzoo.classic.tictactoe_v3:env"
    direct = hand_offs(planned(game), 4)
    converted = hand_offs(planned(game, wrapper=[converter, *wrapper]), 4)
    assert sum(each.samples for each in converted) + converted[-1].under_way == 4 * 12 * 2
    assert np.array_equal(joined(converted).obs, joined(direct).obs)
    assert np.array_equal(joined(converted).rewards, joined(direct).rewards)
