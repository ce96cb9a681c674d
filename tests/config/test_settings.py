"""Parsing and validating the settings."""

import pytest

from rollbench.config.settings import Settings
from rollbench.core.errors import BadInput


def parse(**values):
    return Settings.parse({"env": "E", **values})


def test_text_as_typed_gives_the_same_settings_as_values():
    typed = parse(algo="SAC", actors="1, 2, 4", learning_rate="1e-3", env_kwargs='{"a": [1]}')
    assert typed == parse(algo="sac", actors=[1, 2, 4], learning_rate=0.001, env_kwargs={"a": [1]})


def test_defaults_follow_the_algorithm_and_survive_a_round_trip():
    ppo, sac = parse(), parse(algo="sac")
    assert (ppo.hidden, ppo.batch_size) == ((64, 64), 2048)
    assert (sac.hidden, sac.batch_size) == ((256, 256), 256)
    assert Settings.parse(sac.model_dump(mode="json")) == sac


@pytest.mark.parametrize(("batch", "minibatch"), [(2048, 512), (1000, 500), (64, 64), (1009, 1009)])
def test_the_default_minibatch_divides_the_batch(batch, minibatch):
    assert parse(batch_size=batch).minibatch_size == minibatch


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"actors": "0"}, "--actors: Input should be greater than 0"),
        ({"actors": "1,x"}, "--actors"),
        ({"actors": "2,2"}, "--actors names a value twice"),
        ({"algo": "td3"}, "--algo: .*ppo.*sac"),
        ({"seconds": "nan"}, "--seconds"),
        ({"batch_size": "lots"}, "--batch-size"),
        ({"env_kwargs": "{a: 1"}, "--env-kwargs: is not JSON"),
        ({"batch_size": 100, "minibatch_size": 64}, "must divide"),
        ({"algo": "sac", "prefill": 50, "replay_capacity": 10}, "exceeds --replay-capacity"),
        ({"max_uses": 2, "max_policy_lag": 1}, "at least 2"),
        ({"repeat": 3}, "unknown setting 'repeat'; did you mean 'repeats'"),
    ],
)
def test_a_bad_value_is_named(values, message):
    with pytest.raises(BadInput, match=message):
        parse(**values)


def test_another_algorithms_option_is_named_and_a_stored_config_is_not_blamed():
    sac = parse(algo="sac", max_uses=3, tau=0.1, batch_size=100)
    assert sac.unused() == ["--max-uses is ignored: SAC does not use it."]
    assert parse(replay_capacity=50).unused() == [
        "--replay-capacity is ignored: PPO does not use it."
    ]
    assert Settings.parse(parse(algo="sac", batch_size=100).model_dump()).unused() == []


def test_a_point_is_the_settings_with_overrides():
    settings = parse(actors="2,1", envs_per_actor="4,8", gamma=0.5)
    points = [settings.overridden(each) for each in settings.points()]
    assert [(*p.actors, *p.envs_per_actor) for p in points] == [(1, 4), (2, 4), (1, 8), (2, 8)]
    assert {point.gamma for point in points} == {0.5}
