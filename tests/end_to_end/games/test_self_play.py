"""Turn-based games train by self-play, and are scored against an opponent from every seat."""

import shutil

import pytest
from click.testing import CliRunner

from rollbench.bench import render, sweep
from rollbench.bench.commands.check.check import check
from rollbench.cli.main import cli
from rollbench.core.errors import BadInput
from tests import needs
from tests.end_to_end.games.boards import named
from tests.end_to_end.habits.using import SMALL, planned, trained

LEARNS = {"hidden": 32, "envs_per_actor": 8, "eval_episodes": 200, "eval_every": 10**6}
PPO = LEARNS | {"batch_size": 256, "max_steps": 8192, "learning_rate": 0.01}
DQN = LEARNS | {"algo": "dqn", "max_steps": 3000, "prefill": 200, "steps_per_update": 8}


def outcomes(result):
    return result.evaluation.wins, result.evaluation.draws, result.evaluation.losses


def test_every_seat_gets_the_same_number_of_games():
    result = trained(named("FirstWins"), eval_episodes=21)
    assert outcomes(result) == (11, 0, 11)
    assert (result.evaluation.mean_return, result.evaluation.opponent) == (0, "random")
    assert "it won 11, drew 0 and lost 11" in " ".join(render(result).split())


@pytest.mark.parametrize(
    ("options", "mask"), [(PPO, "observation"), (PPO, "method"), (DQN, "info")]
)
def test_nim_is_learnt_with_legal_moves_only(options, mask):
    wins, draws, losses = outcomes(trained(named("Nim"), env_kwargs={"mask": mask}, **options))
    assert draws == 0 and wins > 0.8 * (wins + losses)  # perfect play wins about 0.9


def test_each_seat_has_a_memory_of_its_own():
    options = PPO | {"recurrent": "gru", "sequence_length": 2}
    assert trained(named("Secrets"), **options).evaluation.mean_return > 0.95


def test_a_cooperative_game_is_scored_with_the_policy_in_every_seat():
    evaluation = trained(named("Chorus"), **PPO | {"max_steps": 2048}).evaluation
    assert (evaluation.mean_return, evaluation.opponent) == (4, None)
    with_strangers = trained(named("Chorus"), opponent="Random", **PPO | {"max_steps": 2048})
    assert with_strangers.evaluation.mean_return == pytest.approx(3, abs=0.2)


def test_rivals_get_an_entropy_bonus_unless_the_user_chooses_one():
    def bonus(env, **options):
        return planned(named(env), **options).options.entropy_coef

    assert (bonus("Nim"), bonus("Nim", entropy_coef=0), bonus("Chorus")) == (0.2, 0, 0)


@pytest.mark.slow
def test_a_saved_policy_can_be_the_opponent(tmp_path):
    expert = tmp_path / "expert"
    trained(named("Nim"), out=expert, **PPO)
    novice = LEARNS | {"learning_rate": 1e-9}
    against_expert = trained(named("Nim"), opponent=str(expert), **novice)
    assert against_expert.evaluation.opponent == str(expert)
    assert against_expert.evaluation.mean_return < -0.5
    assert trained(named("Nim"), **novice).evaluation.mean_return > -0.4

    # A finished run is scored again when it is resumed with another opponent.
    copy = str(shutil.copy(expert / "policy.npz", tmp_path))
    mirror = trained(named("Nim"), out=expert, resume=True, opponent=copy, **PPO).evaluation
    assert mirror.opponent == copy and abs(mirror.mean_return) < 0.25

    with pytest.raises(BadInput, match="trained on another game"):
        planned(named("FirstWins"), opponent=str(expert))


def test_an_opponent_that_cannot_play_is_refused(tmp_path):
    with pytest.raises(BadInput, match="--opponent is for turn-based games"):
        planned("CartPole-v1", opponent="random")
    with pytest.raises(BadInput, match="random or a saved policy, and there is no file randm"):
        planned(named("Nim"), opponent="randm")
    (tmp_path / "policy.npz").write_text("not a policy")
    with pytest.raises(BadInput, match="not a whole rollbench policy file"):
        planned(named("Nim"), opponent=str(tmp_path))


def test_check_and_sweep_take_connect_four_as_it_is():
    needs.module("pettingzoo")
    game = "pettingzoo.classic.connect_four_v3:env"
    checkup = check(game, seconds=0.2)
    assert checkup.works and checkup.turn_based and checkup.masked
    assert [fit.algo for fit in checkup.fits if not fit.refusal] == ["ppo", "dqn"]
    (point,) = sweep(game, **SMALL, batch_size=64, seconds=0.1, repeats=1).points
    assert point.ledger.balanced and point.copies.samples_per_step == 1


@pytest.mark.slow
def test_tune_ab_and_micro_take_a_game_as_it_is(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("old", "."):
        (tmp_path / folder).mkdir(exist_ok=True)
        shutil.copy(named("Nim").partition(":")[0], tmp_path / folder)
    for command in (
        "tune boards.py:Nim --backend serial --budget 6 --batch-size 256",
        "ab boards.py:Nim --base old --budget 2 --threshold 45%",
        "micro env --env boards.py:Nim --backend serial --seconds 0.02 --repeats 1 --envs 2",
    ):
        outcome = CliRunner().invoke(cli, command.split(), catch_exceptions=False)
        assert outcome.exit_code == 0, outcome.output
