"""Whole runs on Ray with an inference server: they count rightly, survive its loss, and learn."""

import signal
from pathlib import Path

import psutil
import pytest

from benchmarks import rig
from rollbench.bench import train
from rollbench.bench.harness import env_trials
from rollbench.runtime.budget import TrainingTask
from rollbench.runtime.evaluation import EvaluationRules, Opponent
from rollbench.runtime.roles import INFERENCE
from rollbench.runtime.stalls import Stalled
from rollbench.runtime.window import WindowTask
from tests.end_to_end.games import boards
from tests.end_to_end.spaces import envs
from tests.envs import counted_steps, named, witnessed
from tests.jobs import job

pytestmark = [pytest.mark.ray, pytest.mark.slow]

SMALL = f"{Path(envs.__file__).with_name('networks.py')}:Small"


@pytest.fixture(scope="module")
def runtime():
    with rig.shared(2) as runtime:
        yield runtime


def served(env, **options):
    return job(env, 2, **{"batch_size": 100, "inference": "central", **options})


def run(runtime, planned, task, watch=lambda progress: None):
    try:
        return runtime.run(planned, task, watch)
    except Stalled as stall:  # a virtual machine may pause of its own accord
        return stall.figures


def test_actors_import_no_torch_to_survey_train_or_evaluate(runtime, tmp_path):
    planned = served(named("Witness"), network=SMALL, env_kwargs={"folder": str(tmp_path)})
    env_trials.take_survey(runtime, planned, 0.05)
    for _ in range(2):  # the second run's envs witness what the first one's evaluation imported
        run(runtime, planned, TrainingTask(300, None, 300, EvaluationRules(4)))
    assert len(facts := witnessed(tmp_path)) >= 8 and not any(each["torch"] for each in facts)


@pytest.mark.parametrize(
    "options",
    [
        {"max_policy_lag": 2, "hidden": (400, 400), "epochs": 1},  # weights in the object store
        {"max_policy_lag": 0, "batch_size": 96},
        {"vectorization": "threads", "step_ready": 0.5},
        {"algo": "dqn", "batch_size": 16, "prefill": 50},
    ],
)
def test_the_ledger_and_the_lag_bound_hold(options, runtime, tmp_path):
    planned = served(named("Clock"), env_kwargs={"count_in": str(tmp_path), "length": 7}, **options)
    repeat = run(runtime, planned, WindowTask(0.5))
    assert repeat.ledger.collected == counted_steps(tmp_path)
    assert repeat.ledger.used > 0 == repeat.ledger.lost
    assert 0 <= repeat.policy_lag <= repeat.max_policy_lag
    if "prefill" not in options:
        assert repeat.max_policy_lag <= options.get("max_policy_lag", 4)
    usage = repeat.roles["inference"]
    rows = 2 if "vectorization" in options else 1  # envs that step in turn are served by halves
    assert usage.samples == rows * usage.counts["requests"] >= rows * usage.counts["batches"] > 0


def test_a_game_is_evaluated_from_every_seat(runtime):
    rules = EvaluationRules(6, opponent=Opponent("random"))
    final = run(runtime, served(boards.named("FirstWins")), TrainingTask(200, None, 200, rules))
    assert (final.evaluation.wins, final.evaluation.losses) == (3, 3)


@pytest.mark.parametrize(
    ("number", "cause"), [(signal.SIGKILL, "died"), (signal.SIGSTOP, "stalled: no sign of life")]
)
def test_a_lost_server_is_named_and_replaced_and_no_actor_is_blamed(
    number, cause, runtime, tmp_path
):
    struck = []

    def strike(progress):
        if progress.learner.totals.updates and not struck:
            struck.append(psutil.Process(runtime.pools[INFERENCE][0].identity.pid))
            struck[0].send_signal(number)

    kwargs = {"count_in": str(tmp_path), "length": 7}
    planned = served(named("Clock"), env_kwargs=kwargs, step_timeout=2)
    # The pause spoils the window's rate, so the repeat is reported as one to measure again.
    with pytest.raises(Stalled, match="inference server 0 stalled for") as stall:
        runtime.run(planned, WindowTask(2), strike)
    [fault], ledger = stall.value.figures.faults, stall.value.figures.ledger
    assert fault.role == "inference" and fault.cause.startswith(f"inference server 0 {cause}")
    assert (ledger.collected, ledger.lost) == (counted_steps(tmp_path), 0)
    assert not psutil.wait_procs(struck, timeout=10)[1]


def test_a_recurrent_policy_learns_through_it(runtime):
    options = {"recurrent": "lstm", "sequence_length": 8, "hidden": 16, "batch_size": 256}
    options |= {"learning_rate": 0.01, "device": "cpu"}
    result = train(
        envs.named("Recall"),
        inference="central",
        target_return=0.95,
        eval_every=2048,
        max_steps=80_000,
        **options,
    )
    assert result.config["inference"] == "central" and result.training.reached_target
