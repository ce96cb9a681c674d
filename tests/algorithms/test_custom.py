"""A user's own algorithm, through the public API."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from rollbench.bench import BadInput, RunFailed, load_policy, render, sweep, train
from rollbench.core.process.watchdog import Watchdog
from rollbench.runtime.serial import in_this_process
from tests.end_to_end.spaces import envs
from tests.jobs import job
from tests.learner.cases import train as train_on

A2C = f"{Path(__file__).parents[2] / 'examples/a2c.py'}:A2C"
OWN = Path(__file__).with_name("own.py")
SMALL = f"{Path(envs.__file__).with_name('networks.py')}:Small"
SERIAL = {"backend": "serial", "device": "cpu", "actors": 1, "learner_threads": 1, "hidden": 32}
OFF_POLICY = {"batch_size": 32, "samples_per_insert": 16, "prefill": 64, "steps_per_update": 4}


@pytest.mark.filterwarnings("error")
def test_the_example_learns_cartpole_and_its_policy_is_exported(tmp_path):
    options = SERIAL | {"hidden": (64, 64), "target_return": 195, "eval_episodes": 20}
    result = train("CartPole-v1", algo=A2C, max_steps=100_000, out=tmp_path, **options)
    assert result.training.reached_target
    policy = load_policy(tmp_path / "policy.npz")
    assert [policy(np.float32([0, 0, lean, 5 * lean])) for lean in (-0.1, 0.1)] == [0, 1]


@pytest.mark.parametrize(
    ("env", "network"),
    [("Pendulum-v1", None), (envs.named("Dials"), SMALL), (envs.named("Kitchen"), None)],
)
def test_the_actors_run_the_very_policy_that_it_trains(env, network, tmp_path):
    kwargs = {"gaps_in": str(tmp_path / "gaps")}
    options = SERIAL | {"batch_size": 128, "max_policy_lag": 0, "eval_episodes": 1}
    train(env, algo=f"{OWN}:Spy", algo_kwargs=kwargs, network=network, max_steps=512, **options)
    gaps, spreads = np.loadtxt(tmp_path / "gaps").T
    assert len(gaps) == 4 and gaps.max() < 1e-3 < spreads[-1]


@pytest.mark.parametrize(
    ("name", "env", "least"), [("Q", "Masked", 0.95), ("Bandit", "Lopsided", 0.7)]
)
def test_an_off_policy_algorithm_learns(name, env, least):
    options = (
        SERIAL | OFF_POLICY | {"learning_rate": 3e-3, "samples_per_insert": 32, "eval_every": 10**6}
    )
    result = train(envs.named(env), algo=f"{OWN}:{name}", max_steps=1200, **options)
    assert result.evaluation.mean_return > least


@pytest.mark.parametrize(("algo", "options"), [(A2C, {"batch_size": 32}), (f"{OWN}:Q", OFF_POLICY)])
def test_a_restored_learner_goes_on_exactly_as_the_first(algo, options):
    planned = job("CartPole-v1", algo=algo, **options)
    with in_this_process(planned, Watchdog(60)) as (run, source):
        first, batch = run.learner, source.take()[0].batch
    train_on(first, batch)
    second = replace(planned, seed=1).build_learner()
    second.restore(first.state())
    assert np.array_equal(*(train_on(each, batch).weights.flat for each in (first, second)))
    np.testing.assert_equal(first.state(), second.state())
    with pytest.raises(BadInput, match="does not fit"):
        second.restore(job("CartPole-v1").build_learner().state())


def test_a_sweep_names_the_algorithm_and_warns_of_the_options_that_it_lacks():
    result = sweep("CartPole-v1", algo=A2C, epochs=9, seconds=0.05, repeats=1, **SERIAL)
    assert result.points[0].bottleneck and "A2C on CartPole-v1" in render(result)
    assert "--epochs is ignored: A2C does not use it." in result.warnings


@pytest.mark.parametrize(
    ("algo", "kwargs", "error", "message"),
    [
        ("absent.py:A", {}, BadInput, "--algo: there is no file absent.py"),
        (f"{OWN}:Absent", {}, BadInput, "no class or function named 'Absent'"),
        (f"{OWN}:Unlabelled", {}, BadInput, "acts_like that is one of 'ppo', 'sac', 'dqn'"),
        (f"{OWN}:Q", {}, BadInput, "Q needs Discrete actions"),
        (A2C, {"entropy": 1}, BadInput, "unexpected keyword argument 'entropy'"),
        (f"{OWN}:Faulty", {"how": "scalar"}, BadInput, "an error for each of the batch's 32 rows"),
        (f"{OWN}:Faulty", {"how": "replace"}, BadInput, "parameters in place"),
        (f"{OWN}:Faulty", {"how": "infinite"}, RunFailed, "training diverged"),
        (
            f"{OWN}:Faulty",
            {"how": "raise"},
            RunFailed,
            r"(?s)own\.py.*ZeroDivisionError: in my loss",
        ),
    ],
)
def test_a_mistake_is_named(algo, kwargs, error, message):
    with pytest.raises(error, match=message):
        train("Pendulum-v1", algo=algo, algo_kwargs=kwargs, **SERIAL | OFF_POLICY)


def test_a_file_that_cannot_be_imported_shows_its_own_traceback(tmp_path):
    (tmp_path / "broken.py").write_text("import absent_package")
    with pytest.raises(BadInput, match=r"(?s)broken\.py.*No module named 'absent_package'"):
        train("CartPole-v1", algo=f"{tmp_path}/broken.py:A", **SERIAL)
