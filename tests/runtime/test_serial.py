import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pytest

from rollbench.actors.policies.network import NetworkPolicy
from rollbench.core.errors import Hung, RunFailed
from rollbench.core.metrics.ledger import Ledger
from rollbench.runtime.budget import TrainingTask
from rollbench.runtime.evaluation import EvaluationRules
from rollbench.runtime.interface import account
from rollbench.runtime.serial import SerialRuntime
from rollbench.runtime.stalls import Stalled
from rollbench.runtime.window import WindowTask
from tests.envs import counted_steps, named
from tests.jobs import job

PPO = {"batch_size": 100}
SAC = {"algo": "sac", "batch_size": 16, "prefill": 50, "samples_per_insert": 8}


def run(job, task):
    try:
        return SerialRuntime().run(job, task, lambda progress: None)
    except Stalled as stall:  # A virtual machine can pause by itself, which counts as a stall.
        return stall.figures


@dataclass
class Keeping:
    task: object

    def start(self, run):
        self.run = run
        return self.task.start(run)


@pytest.mark.parametrize("options", [PPO, PPO | {"max_uses": 3}, SAC, SAC | {"learner_threads": 2}])
def test_one_seed_gives_identical_weights_and_another_does_not(options):
    def weights(seed):
        task = Keeping(TrainingTask(600, None, 250, EvaluationRules(1)))
        run(job("Pendulum-v1", actors=2, seed=seed, **options), task)
        return task.run.learner.weights().flat

    first = weights(0)
    assert np.array_equal(first, weights(0))
    assert not np.array_equal(first, weights(1))


@pytest.mark.parametrize("options", [PPO, SAC])
@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
def test_the_ledger_equals_the_envs_own_count(options, mode, tmp_path):
    kwargs = {"mode": mode, "box": True, "count_in": str(tmp_path)}
    ledger = run(job(named("clocks"), 3, env_kwargs=kwargs, **options), WindowTask(0.05)).ledger
    assert ledger.balanced and ledger.used > 0
    assert ledger.collected == counted_steps(tmp_path)


def test_without_lag_a_round_cut_short_by_filler_steps_is_only_topped_up():
    kwargs = {"mode": "NextStep", "length": 19}
    strict = job(named("clocks"), 2, env_kwargs=kwargs, batch_size=200, max_policy_lag=0)
    training = run(strict, TrainingTask(2000, None, 10**6, EvaluationRules(1)))
    assert training.policy_lag == 0
    # Each update drops less than one step of an actor's 2 envs.
    assert training.ledger.dropped < 2 * training.updates


def test_a_frozen_actors_samples_are_dropped_not_throughput(monkeypatch):
    policies, load = [], NetworkPolicy.load

    def load_unless_frozen(policy, weights):
        policies.append(policy)
        if policy is not policies[0] or policy.version < 0:
            load(policy, weights)

    monkeypatch.setattr(NetworkPolicy, "load", load_unless_frozen)
    # Require enough updates even on a slow machine.
    monkeypatch.setattr("rollbench.runtime.window.LEAST_UPDATES", 20)
    frozen = job(named("Clock"), actors=2, max_policy_lag=1, **PPO)
    repeat = run(frozen, WindowTask(0.01))
    assert repeat.ledger.dropped > 0.4 * repeat.ledger.collected
    assert repeat.max_policy_lag <= 1
    assert repeat.trained == pytest.approx(repeat.actors.samples / 2, abs=100)


def test_an_unbalanced_ledger_gives_no_figure():
    repeat = run(job(named("Clock"), **PPO), WindowTask(0.01))
    with pytest.raises(RunFailed, match="does not balance"):
        account(repeat, repeat.ledger + Ledger(collected=1), {}, {})


def test_training_stops_at_the_budget_and_evaluates_the_final_policy():
    training = run(
        job(named("Clock"), env_kwargs={"length": 4}, **PPO),
        TrainingTask(450, 5, 200, EvaluationRules(30)),
    )
    assert (training.samples, training.reached_target) == (500, False)
    assert [(each.samples, each.episodes) for each in training.curve] == [
        (200, 10),
        (400, 10),
        (500, 30),
    ]
    assert training.evaluation.mean_return == 4


def test_the_serial_backend_needs_no_ray():
    code = (
        "import sys; sys.modules['ray'] = None; from rollbench.bench import sweep;"
        "print(sweep('CartPole-v1', backend='serial', actors=1, repeats=1, seconds=0.01).status)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "complete\n"


def test_an_env_that_calls_exit_fails_the_run():
    with pytest.raises(RunFailed, match="SystemExit"):
        run(job(named("Faulty"), env_kwargs={"how": "sys.exit"}, **PPO), WindowTask(1))


def test_a_hang_shows_the_deadline_and_only_the_envs_own_frames():
    hanging = job(named("Faulty"), env_kwargs={"how": "hang"}, step_timeout=0.3, **PPO)
    with pytest.raises(Hung, match=r"no step finished in 0\.3 s") as failure:
        run(hanging, WindowTask(1))
    (frame,) = [line for line in str(failure.value).splitlines() if "File " in line]
    assert "envs.py" in frame


def test_slow_steps_are_no_hang_though_a_round_of_them_exceeds_the_timeout():
    options = {"batch_size": 8, "rollout_length": 1, "step_timeout": 0.5}
    slow = job(named("Clock"), envs=8, env_kwargs={"sleep": 0.1, "length": 1}, **options)
    assert run(slow, TrainingTask(8, None, 10**6, EvaluationRules(8))).evaluation.episodes == 8
