"""The candidates that a search can reach, and those that it must never propose."""

from itertools import product

import pytest

from rollbench.analysis import tuning_moves as moves
from rollbench.bench import BadInput
from rollbench.bench.commands.tune.search import Search, cheapest_of_the_best
from rollbench.bench.commands.tune.space import Candidate, SearchSpace
from rollbench.cli import config_file
from rollbench.config import settings_file
from rollbench.config.settings import Settings
from rollbench.config.tune_settings import TuneSettings
from tests import fakes

USUAL = Candidate(2, 8, "sync", 1.0, None, 1, "auto", "ray")
MOVES = [each for each in vars(moves).values() if isinstance(each, moves.Move)]


def reachable(held=None, **limits):
    space = SearchSpace(held or {}, TuneSettings(**limits), cores=4)
    seen = fresh = {space.within(USUAL)}
    for _ in range(5):
        fresh = {space.moved(each, 64, move) for each, move in product(fresh, MOVES)} - {None}
        seen, fresh = seen | fresh, fresh - seen
    return seen


def test_no_chain_of_moves_passes_a_limit():
    found = reachable(max_envs=12, max_actors=6, max_envs_per_process=2)
    assert max(each.envs for each in found) == 12
    assert max(max(each.actors, each.subprocesses) for each in found) == 6
    assert max(each.envs_per_actor for each in found if each.vectorization != "async") == 2
    assert max(each.learner_threads for each in found) == 4
    assert all(each.at_once for each in found if each.step_ready < 1)


def test_a_setting_that_the_user_gave_is_held_and_a_list_gives_the_choices():
    found = reachable({"actors": (1, 3, 20), "vectorization": ("sync",)})
    assert {(each.actors, each.vectorization) for each in found} == {
        (n, "sync") for n in (1, 3, 20)
    }
    with pytest.raises(BadInput, match="already past"):
        reachable({"actors": (8,)}, max_envs=4)


def test_among_equals_the_cheapest_wins():
    few, many = USUAL, USUAL._replace(actors=8)
    assert cheapest_of_the_best({many: fakes.point(8, 100), few: fakes.point(2, 96)}) == few
    assert cheapest_of_the_best({many: fakes.point(8, 100), few: fakes.point(2, 90)}) == many


def test_the_final_has_a_candidate_on_ray_for_a_plan_to_rest_on():
    alone = USUAL._replace(actors=1, backend="serial")
    order = [alone, alone._replace(envs_per_actor=4), USUAL._replace(actors=4), USUAL]
    tried = {each: fakes.point(each.actors, 100 / n) for n, each in enumerate(order, start=1)}
    space = SearchSpace({}, TuneSettings(), cores=4)
    assert Search(space, tried, None, 1, 1e12).finalists() == order[:3]
    del tried[order[1]]
    assert Search(space, tried, None, 1, 1e12).finalists() == [alone, order[2]]


def test_the_best_file_gives_back_the_same_settings(tmp_path):
    given = {"env_kwargs": {"a": "1e3", "b": 1e-5, "c": "no", "d": "é😀: #"}, "label": "010"}
    given |= {"max_steps": 10**7, "eval_every": 10_000, "batch_size": 600}
    settings = Settings.parse({"env": "a b.py:E", **USUAL._asdict(), **given})
    (tmp_path / "best.yaml").write_text(settings_file.text(settings_file.settings_of(settings)))
    assert Settings.parse(config_file.read(tmp_path / "best.yaml")) == settings
