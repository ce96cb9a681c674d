"""Runs on the envs of second_opinions.py give the values that their docstrings work out."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from rollbench.bench import BadInput, load_policy, train
from tests import needs

needs.module("pettingzoo")

from tests.end_to_end.habits import second_opinions as envs  # noqa: E402


def spec(name):
    return f"{envs.__name__}:{name}"


def run(name, max_steps=2048, **settings):
    return train(
        spec(name), backend="serial", learner_threads=1, seed=0, max_steps=max_steps, **settings
    )


def command(*arguments):
    program = Path(sys.executable).with_name("rollbench")
    root = Path(__file__).parents[3]
    done = subprocess.run([program, *arguments], capture_output=True, text=True, cwd=root)
    assert done.returncode == 0, done.stderr
    return done.stdout


def exported(folder, inputs):
    needs.module("onnx")
    needs.module("onnxruntime")
    import onnxruntime

    command("export", folder)
    session = onnxruntime.InferenceSession(folder / "policy.onnx")
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, inputs), strict=True))


def test_a_wrappers_mask_method_is_obeyed(tmp_path):
    result = run("shelves", 4096, vectorization="threads", out=tmp_path)
    assert result.evaluation.mean_return == 16
    policy = load_policy(tmp_path / "policy.npz")
    assert list(policy(1, action_masks=[1, 1, 0, 1, 1, 1, 0])) == [1, 2]


def test_a_mask_that_only_steps_give_is_obeyed():
    assert run("errands_vector").evaluation.mean_return == 10


def test_sac_reads_raw_units():
    assert run("Boiler", 2500, algo="sac", hidden=[64, 64]).evaluation.mean_return > -1.8


def test_dqn_reads_raw_units():
    assert run("Relief", 3000, algo="dqn").evaluation.mean_return > 4.3


def test_stamps_that_float32_confuses_are_told_apart(tmp_path):
    result = run("Stamps", 6000, out=tmp_path)
    assert result.evaluation.mean_return == 4
    policy, env = load_policy(tmp_path / "policy.npz"), envs.Stamps()
    assert [policy(env.stamp(late)) for late in (0, 1)] == [0, 1]


def test_an_easy_start_does_not_meet_the_target():
    result = run("School", 4096, target_return=9, eval_every=2048)
    assert result.evaluation.mean_return == 2
    assert not result.training.reached_target


def test_a_list_of_problems_is_scored_as_a_whole():
    assert run("Workbook", env_kwargs={"uneven": True}).evaluation.mean_return == 24.5


def test_sampling_does_not_win_by_getting_other_problems():
    # Actions change nothing here, so neither way of acting can be the better one.
    assert run("Workbook", env_kwargs={"problems": 300}).evaluation.acting == "greedy"


def test_the_score_is_that_of_a_whole_unclipped_game():
    result = run("arcade", target_return=250)
    assert (result.evaluation.mean_return, result.evaluation.learner_return) == (300, 4)
    assert result.training.reached_target


def test_single_lives_are_not_compared_with_whole_games():
    # No game has ended when the evaluation starts, and actions change nothing.
    evaluation = run("arcade", env_kwargs={"life": 300}, eval_episodes=16).evaluation
    assert (evaluation.greedy_return, evaluation.acting) == (22_500, "greedy")


def test_a_task_that_needs_chance_is_played_with_it(tmp_path):
    evaluation = run("Corridor", 6000, out=tmp_path).evaluation
    assert (evaluation.acting, evaluation.greedy_return) == ("sampled", -60)
    assert evaluation.mean_return == pytest.approx(-12, abs=4)
    policy = load_policy(tmp_path / "policy.npz", seed=0)
    assert 0.4 < np.mean([policy(np.ones(1, np.float32)) for _ in range(500)]) < 0.75


def test_finished_agents_give_no_samples():
    result = run("Candles", 4096)
    assert result.evaluation.mean_return == pytest.approx(4)
    assert result.training.copies.samples_per_step == pytest.approx(12 / 6, abs=0.05)


def test_an_agent_learns_from_pay_that_comes_after_it_left():
    assert run("Orchard", 4096).evaluation.mean_return == 5


def test_a_game_in_parallel_form_gives_one_sample_for_each_move():
    before = envs.Calls.moves
    result = run("calls_in_parallel", 4096)
    moves = envs.Calls.moves - before - result.training.evaluation_steps
    assert result.training.ledger.collected == pytest.approx(moves, rel=0.05)
    assert result.evaluation.mean_return == pytest.approx(5, abs=0.6)


def test_a_pause_that_comes_once_is_start_up():
    findings = command("check", spec("Compiler"), "--envs-per-actor", "1", "--seconds", "1")
    assert "counts as start-up" in " ".join(findings.split())


def test_the_export_keeps_int64_observations_and_nested_actions(tmp_path):
    run("numbered_crane", 6000, out=tmp_path)
    orders = np.int64([[2**40], [2**40 + 1]])
    outputs = exported(tmp_path, {"obs.order": orders})
    policy = load_policy(tmp_path / "policy.npz")
    assert outputs["action.gear"].tolist() == [-1, 1]
    assert outputs["action.arm.1"].tolist() == [[0], [1]]
    reaches = [policy({"order": order})["arm"][0] for order in orders]
    np.testing.assert_allclose(outputs["action.arm.0"], reaches, rtol=1e-4)


def test_seeds_fit_a_c_int():
    assert run("firmware_vector").evaluation.mean_return == 3


def test_an_error_in_close_is_mentioned_once():
    result = run("Viewer")
    assert result.evaluation.mean_return == 3
    assert ["close()" in warning for warning in result.warnings] == [True]


@pytest.fixture(scope="module")
def champion(tmp_path_factory):
    folder = tmp_path_factory.mktemp("champion")
    return folder, run("calls", 3000, algo="dqn", out=folder)


def test_dqn_beats_random_players(champion):
    _, result = champion
    assert result.evaluation.mean_return == pytest.approx(5, abs=0.6)
    assert result.evaluation.losses == 0


def test_ppo_draws_with_perfect_players(champion):
    evaluation = run("calls", 4096, opponent=str(champion[0])).evaluation
    assert (evaluation.mean_return, evaluation.draws) == (0, evaluation.episodes)


def test_a_wrong_opponent_is_refused(champion):
    with pytest.raises(BadInput, match="another game"):
        run("calls", opponent=str(champion[0]), env_kwargs={"cards": 4})
