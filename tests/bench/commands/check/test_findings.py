"""`check` finds each planted defect, and nothing else."""

import shlex

import pytest

from rollbench.actors.inspection.describing import describe_env
from rollbench.bench.commands.check import planning
from rollbench.bench.commands.check.check import check
from rollbench.bench.experiment import Experiment
from rollbench.config.settings import Settings
from rollbench.core.errors import BadInput
from rollbench.core.process import watchdog
from rollbench.results.checkup import Checkup, Cost
from tests.bench.commands.check import planted
from tests.fakes import machine


def checked(env, **options):
    return check(f"{planted.__file__}:{env}", seconds=1e-9, **options)


def test_a_sound_env_has_no_findings():
    checkup = checked("Sound")
    assert (checkup.findings, checkup.seeding_repeats, checkup.works) == ([], True, True)
    assert (checkup.cost.steps, checkup.cost.episodes) == (3, 1)
    ppo, sac, dqn = checkup.fits
    assert "DQN needs Discrete actions" in dqn.refusal
    assert (ppo.refusal, ppo.replay_samples) == (None, 5 * 2048)
    assert sac.replay_bytes == 100_000 * 4 * (3 + 3 + 2 + 2)


@pytest.mark.parametrize(
    ("env", "severity", "kind", "phrase"),
    [
        ("IgnoresSeed", "warning", "seeding", "differ at a reset"),
        ("SharesItsGenerator", "warning", "seeding", "differ at step 1"),
        ("Reuses", "warning", "reused", "reuses the array obs"),
        ("LeavesItsSpace", "warning", "out of space", "obs[1] is 1.5 at step 2"),
        ("Doubles", "warning", "dtype", "obs is float64"),
        ("NanObservation", "error", "not finite", "obs is NaN or infinite at step 2"),
        ("InfiniteReward", "error", "not finite", "reward is NaN or infinite at step 1"),
        ("HugeReward", "error", "not finite", "reward is too large at step 1 for float32"),
        ("Batch", "warning", "autoreset", 'Without info["final_obs"]'),
        ("WrongShape", "error", "structure", "shape (2,), and should have (3,)"),
        ("NoReward", "error", "structure", "reward is None"),
        ("ShortStep", "error", "structure", "step() must return"),
        ("Raises", "error", "crash", "broke at step 2"),
        ("Textual", "error", "unsupported", "No algorithm fits"),
    ],
)
def test_a_planted_defect_is_found(env, severity, kind, phrase):
    checkup = checked(env)
    (finding,) = checkup.findings
    assert (finding.severity, finding.kind) == (severity, kind)
    assert phrase in finding.message
    assert checkup.works == bool(checkup.next_command) == (severity == "warning")


def test_a_hang_is_reported_with_where_it_stuck():
    first, last = (each.message for each in checked("Hangs", step_timeout=0.2).findings)
    assert "hung at step 1" in first and "--step-timeout" in first
    assert "threading.Event().wait()" in first
    assert "hung in close()" in last and "Semaphore" in last


@pytest.mark.parametrize(
    ("env", "seconds", "phrase"),
    [("HangsAsItIsMade", 0.1, "hung as it was tried out"), ("ExitsAsItIsMade", 60, "called exit")],
)
def test_an_env_that_never_gets_made_is_refused(env, seconds, phrase, monkeypatch):
    monkeypatch.setattr(watchdog, "IMPORT_SECONDS", 0)
    with pytest.raises(BadInput, match=phrase):
        checked(env, step_timeout=seconds)


def test_a_batched_env_needs_no_batched_spaces():
    assert checked("Batch", env_kwargs={"info": {"final_obs": [[0, 0, 0]] * 8}}).findings == []


def test_nested_spaces_are_described_and_checked_leaf_by_leaf():
    checkup = checked("Nested", env_kwargs={"joint": 6})
    assert {leaf.path: (leaf.shape, leaf.dtype, leaf.values) for leaf in checkup.observations} == {
        "obs['camera']": ((4, 4, 3), "uint8", "0 to 255"),
        "obs['arm'][0]": ((), "int64", "1 to 5"),
        "obs['arm'][1]": ((2,), "int8", "0 to 1"),
    }
    assert "obs['arm'][0] is 6 at the first reset" in checkup.findings[0].message
    assert (
        "camera is missing" in checked("Nested", env_kwargs={"camera": "eye"}).findings[-1].message
    )


def test_an_algorithm_is_refused_in_the_products_own_words():
    ppo, sac, _ = checked("Unbounded").fits
    assert ppo.refusal is None
    assert "SAC needs bounded actions" in sac.refusal


@pytest.mark.parametrize(
    ("step", "waiting", "cores", "expected"),
    [
        (1e-5, 0, 1, "--actors 1,2"),
        (1e-5, 0, 12, "--actors 1,2,4,8"),
        (0.005, 0, 2, "--actors 1,2 --batch-size 128"),
        (0.005, 0.9, 2, "--actors 1,2,4,8,16 --envs-per-actor 2 --batch-size 128"),
        (1, 0.9, 2, "--actors 1,2,4,8,16 --envs-per-actor 1 --batch-size 64"),
    ],
)
def test_the_next_command_suits_the_cost_and_would_be_accepted(step, waiting, cores, expected):
    settings = Settings.parse({"env": "Synthetic-v0", "env_kwargs": {"obs_size": 3}})
    cost = Cost(envs=1, construction=0, samples_per_second=1 / step, waiting=waiting)
    environment = describe_env(settings.env, settings.env_kwargs)
    checkup = Checkup(env="", vectorization="", cost=cost, usable_cores=1, memory_bytes=1, gpus=[])
    command = planning.next_command(settings, environment, checkup, machine(usable_cores=cores))
    assert (
        command == f"""rollbench sweep Synthetic-v0 --env-kwargs '{{"obs_size": 3}}' {expected}"""
    )
    _, _, env, *words = shlex.split(command)
    flags = {k[2:].replace("-", "_"): v for k, v in zip(words[::2], words[1::2], strict=True)}
    assert Experiment(Settings.parse({"env": env, "backend": "serial", **flags}), None).jobs


def test_a_waiting_env_is_told_from_a_computing_one():
    def waiting(**cost):
        return check("Synthetic-v0", env_kwargs=cost, seconds=1e-9).cost.waiting

    assert waiting(wait_ms=100) > waiting(compute_ms=30)
