"""The wiring, on one real Ray that all these tests share."""

import logging
import os
import socket
import threading
import time
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from rollbench.actors.inspection.queueing import Meet
from rollbench.bench.harness import env_trials
from rollbench.config.job import resumed
from rollbench.config.settings import Settings
from rollbench.core.data.checkpoint import Counters
from rollbench.core.errors import ProcessDied, RunFailed
from rollbench.runtime.budget import TrainingTask
from rollbench.runtime.evaluation import EvaluationRules, Opponent
from rollbench.runtime.interface import RayFailed
from rollbench.runtime.launch import launch
from rollbench.runtime.stalls import Stalled, undisturbed
from rollbench.runtime.window import WindowTask
from tests.end_to_end.games import boards as games
from tests.envs import counted_steps, named, witnessed
from tests.jobs import job

pytestmark = [pytest.mark.ray, pytest.mark.slow]

PPO = {"batch_size": 100}
SAC = {"algo": "sac", "batch_size": 16, "prefill": 50, "samples_per_insert": 8}
A2C = f"{Path(__file__).parents[3] / 'examples/a2c.py'}:A2C"
SERVER, TALKER = (f"{Path(__file__).with_name('envs.py')}:{name}" for name in ("Server", "Talker"))
HOME = os.environ.get("HOME")


@pytest.fixture(scope="module")
def runtime():
    with pytest.MonkeyPatch.context() as patch, ExitStack() as stack:
        patch.setenv("OMP_NUM_THREADS", "64")
        patch.setenv("CUDA_VISIBLE_DEVICES", "0")
        patch.setenv("JAX_PLATFORMS", "cuda")
        job_config = '{"runtime_env": {"working_dir": "gcs://on_another_ray.zip"}}'
        patch.setenv("RAY_JOB_CONFIG_JSON_ENV_VAR", job_config)  # as under `ray job submit`
        yield stack.enter_context(launch(Settings.parse({"env": "E", "device": "cpu"}), 2, 0))


@pytest.fixture
def measure(runtime):
    def measure(job, seconds=0.3, watch=lambda progress: None, strict=False):
        try:
            return runtime.run(job, WindowTask(seconds), watch)
        except Stalled as stall:  # a virtual machine may pause of its own accord
            if strict:
                raise
            return stall.figures

    return measure


def workers(role):
    return [p for p in psutil.Process().children(True) if role in " ".join(command_of(p))]


def command_of(process):
    try:
        return process.cmdline()
    except psutil.Error:
        return []


@pytest.mark.parametrize(
    "options",
    [
        PPO,
        PPO | {"max_uses": 3, "batch_size": 400},
        PPO | {"hidden": (400, 400), "epochs": 1},  # weights that go through shared memory
        {"batch_size": 96, "max_policy_lag": 0},
        SAC,
        SAC | {"algo": "dqn"},
        PPO | {"algo": A2C},
        PPO | {"max_uses": 3, "batch_size": 400, "replay_shards": 2},
        SAC | {"algo": "dqn", "replay_shards": 2},
    ],
)
def test_the_ledger_equals_the_envs_own_count(options, measure, tmp_path):
    kwargs = {"mode": "NextStep", "box": options is SAC, "count_in": str(tmp_path), "length": 7}
    repeat = measure(job(named("clocks"), 3, env_kwargs=kwargs, **options))
    assert repeat.ledger.used > 0 == repeat.ledger.lost
    assert repeat.ledger.collected == counted_steps(tmp_path)
    if "prefill" not in options:
        assert repeat.max_policy_lag <= options.get("max_policy_lag", 4)
    if options.get("max_policy_lag") == 0:  # a batch leaves less than one step of 2 envs over
        assert repeat.ledger.dropped <= (repeat.ledger.used + repeat.ledger.pending) / 96


def test_envs_in_subprocesses_are_counted_and_closed(measure, tmp_path):
    kwargs = {"folder": str(tmp_path), "count_in": str(tmp_path)}
    repeat = measure(job(named("Witness"), vectorization="async", env_kwargs=kwargs, **PPO))
    assert repeat.ledger.collected == counted_steps(tmp_path)
    pids = {each["pid"] for each in witnessed(tmp_path)}
    assert len(pids) == 2 and not any(map(psutil.pid_exists, pids))


def test_actors_that_outrun_the_learner_are_held_at_the_lag_bound(measure):
    options = {"batch_size": 128, "max_policy_lag": 2, "epochs": 50}
    repeat = measure(job(named("Clock"), 4, **options))
    assert 0 < repeat.ledger.pending <= 3 * 128
    assert repeat.max_policy_lag == 2


def test_trials_step_the_actors_own_envs_and_count_every_step(runtime, tmp_path):
    planned = job(named("Clock"), 3, env_kwargs={"count_in": str(tmp_path), "length": 7})
    survey = env_trials.take_survey(runtime, planned, 0.05)
    assert (survey.steps, survey.resets.mean_gap) == (counted_steps(tmp_path), 7)
    timings = runtime.trial(planned, lambda: Meet(3, 0.002, 10, 2, time.time() + 0.3))
    assert [len(each.together) for each in timings] == [10] * 3
    assert survey.steps + sum(each.samples for each in timings) == counted_steps(tmp_path)
    assert runtime.link(3) is None  # all on one host


def test_the_baseline_runs_in_a_process_of_its_own(runtime, tmp_path):
    kwargs = {"folder": str(tmp_path), "count_in": str(tmp_path)}
    repeat = runtime.run(
        job(named("Witness"), env_kwargs=kwargs, backend="serial", **PPO), WindowTask(0.1), print
    )
    assert repeat.ledger.collected == counted_steps(tmp_path)
    assert {each["pid"] for each in witnessed(tmp_path)} == {workers("BaselineActor")[0].pid}
    assert {each["environ"]["JAX_PLATFORMS"] for each in witnessed(tmp_path)} == {"cuda"}


def test_the_caller_can_end_a_run_in_the_baselines_process(runtime):
    def too_late(progress):
        raise RunFailed("out of time")

    with pytest.raises(RunFailed, match="out of time"):
        runtime.run(job("Synthetic-v0", backend="serial", **PPO), WindowTask(600), too_late)


def test_nothing_of_an_earlier_point_is_still_running(measure, tmp_path):
    earlier, later = tmp_path / "earlier", tmp_path / "later"
    earlier.mkdir(), later.mkdir()
    first = measure(job(named("Clock"), 4, env_kwargs={"count_in": str(earlier)}, **PPO))
    second = measure(job(named("Clock"), 1, env_kwargs={"count_in": str(later)}, **PPO))
    assert counted_steps(earlier) == first.ledger.collected
    assert counted_steps(later) == second.ledger.collected
    still_open = [file.path for actor in workers("CollectorActor") for file in actor.open_files()]
    assert still_open and not any(str(tmp_path) in path for path in still_open)


def test_sac_achieves_the_same_samples_per_insert_at_any_actor_count(measure):
    for actors in (1, 4):
        band, seconds = 2 * 256 + 8 * 32, 1  # two requests and one insert, in rows
        while (
            repeat := measure(job("Pendulum-v1", actors, **SAC), seconds)
        ).gradient_rows < 20 * band:
            seconds *= 2
        assert abs(repeat.gradient_rows * (1 - 8 / repeat.samples_per_insert)) <= band


def test_actors_have_one_thread_no_torch_the_hosts_gpus_and_the_real_home(measure, tmp_path):
    measure(job(named("Witness"), 2, env_kwargs={"folder": str(tmp_path)}, algo=A2C, **PPO))
    facts = witnessed(tmp_path)
    assert len({each["pid"] for each in facts}) == 2
    for each in facts:
        assert set(each["threads"]) == {1} and not each["torch"]
        assert each["environ"] == {
            "HOME": HOME,
            "CUDA_VISIBLE_DEVICES": "0",
            "JAX_PLATFORMS": "cuda",
        }


def test_no_autoscaler_or_log_monitor_is_started(runtime):
    assert workers("raylet/raylet") and not workers("monitor.py")


def test_large_rollouts_and_a_slow_learner_leave_memory_flat_and_spill_nothing(measure):
    import ray
    from ray._private.internal_api import get_memory_info_reply, get_state_from_address

    options = SAC | {"replay_capacity": 256, "rollout_length": 32, "samples_per_insert": 2}
    large = job("Synthetic-v0", 2, env_kwargs={"obs_size": 4096}, **options)  # 1 MB a rollout
    (replay,), stored, memory = workers("ReplayActor"), [], []
    state = get_state_from_address(ray.get_runtime_context().gcs_address)

    def watch(progress):
        stored.append(get_memory_info_reply(state).store_stats)
        if progress.ledger.used > 2 * 256:
            info = replay.memory_info()
            memory.append((progress.ledger.used, info.rss - info.shared))

    seconds = 1
    while not memory or memory[-1][0] - memory[0][0] < 10 * 256:
        memory.clear()
        measure(large, seconds := 2 * seconds, watch)
    # Ten times round is 80 MB of rows. The least reading is the one with no batch on its way out.
    later = min(size for used, size in memory if used - memory[0][0] >= 10 * 256)
    assert later - memory[0][1] < 40 * 2**20
    # Two rollouts for each actor and three batches of 8 MB may be in flight, at any speed.
    assert max(each.object_store_bytes_used for each in stored) < 64 * 2**20
    assert stored[-1].spilled_bytes_total == 0


@pytest.mark.parametrize(
    ("how", "cause"),
    [("raise", "ValueError: the simulator broke"), ("exit", "died"), ("hang", "time.sleep")],
)
def test_a_faulty_actor_is_replaced_and_the_ledger_stays_whole(how, cause, measure, tmp_path):
    kwargs = {"how": how, "at": 20, "once": str(tmp_path / "once"), "count_in": str(tmp_path)}
    faulty, redone = job(named("Faulty"), env_kwargs=kwargs, step_timeout=1, **PPO), []
    repeat = undisturbed(lambda: measure(faulty, strict=True), 0, redone.append)
    assert any("actor 0 stalled for 1." in str(each) for each in redone) == (how == "hang")
    (fault,) = repeat.faults
    assert cause in fault.cause and "ray" not in fault.cause.lower()
    assert fault.recovery_seconds is not None
    assert 0 < counted_steps(tmp_path) - repeat.ledger.collected <= fault.unsent_samples <= 200


def test_recovery_is_timed_when_the_run_ends_between_two_polls(measure, tmp_path, monkeypatch):
    monkeypatch.setattr("rollbench.runtime.on_ray.monitor._POLL_SECONDS", 60)
    kwargs = {"how": "exit", "once": str(tmp_path / "once")}
    (fault,) = measure(job(named("Faulty"), env_kwargs=kwargs, **PPO)).faults
    assert fault.recovery_seconds is not None


def test_an_env_that_fails_to_launch_once_is_replaced(measure, tmp_path):
    kwargs = {"how": "reset", "at": os.getpid(), "once": str(tmp_path / "once")}
    (fault,) = measure(job(named("Faulty"), env_kwargs=kwargs, **PPO)).faults
    assert "did not launch" in fault.cause


def test_envs_that_fail_to_close_cost_no_restarts_and_no_measurement(measure):
    repeat = measure(job(named("Faulty"), 2, env_kwargs={"how": "close"}, max_restarts=0, **PPO))
    assert not repeat.faults and repeat.samples_per_second > 0


def test_a_slow_step_is_not_a_hang_though_a_round_of_them_exceeds_the_timeout(measure):
    options = {"batch_size": 3, "rollout_length": 1, "step_timeout": 0.75, "max_restarts": 0}
    repeat = measure(job(named("Clock"), envs=3, env_kwargs={"sleep": 0.4}, **options))
    assert not repeat.faults


def test_a_nan_stops_the_run_without_restarts(measure):
    with pytest.raises(RunFailed, match=r"^actor 0, env 0, step 19: the reward is NaN"):
        measure(job(named("Faulty"), env_kwargs={"how": "nan reward"}, **PPO))


def test_restarts_are_bounded_and_the_envs_own_traceback_is_shown(measure):
    with pytest.raises(RunFailed, match="after 1 restarts") as failure:
        measure(job(named("Faulty"), env_kwargs={"how": "raise"}, max_restarts=1, **PPO))
    files = [line for line in str(failure.value).splitlines() if "File " in line]
    assert len(files) == 1 and Path(named("")[:-1]).name in files[0]


@pytest.mark.parametrize(("options", "act"), [(PPO, "kill"), (SAC, "kill"), (SAC, "suspend")])
def test_a_lost_shard_takes_only_its_own_rows_and_the_run_goes_on(options, act, measure, tmp_path):
    kwargs = {"box": True, "count_in": str(tmp_path), "sleep": 0.001}
    planned = job(named("Clock"), 2, env_kwargs=kwargs, replay_shards=2, step_timeout=1, **options)
    seen = []

    def watch(progress):
        if not seen and len(progress.shards) == 2 and progress.learner.stage == "measuring":
            getattr(workers("ShardActor")[0], act)()
        if seen or (progress.learner.stage == "measuring" and len(progress.shards) == 2):
            seen.append(progress)

    with pytest.raises(Stalled, match="replay shard") as stall:
        measure(planned, 2 if act == "kill" else 6, watch, strict=True)
    repeat = stall.value.figures
    (fault,), ledger = repeat.faults, repeat.ledger
    assert (fault.role, fault.unsent_samples) == ("shards", 0)
    assert ledger.collected == counted_steps(tmp_path)
    assert ledger.lost <= 3 * planned.round_size
    assert seen[-1].learner.totals.updates > seen[0].learner.totals.updates + 10
    if options is SAC:
        assert seen[0].shards[fault.actor].rows <= ledger.erased < ledger.used / 2
    else:
        assert repeat.max_policy_lag <= 4 and not ledger.erased


def test_a_replay_saved_by_two_shards_resumes_in_three_and_in_one(runtime):
    def checkpoint_of(shards, earlier=None):
        planned = job("Pendulum-v1", replay_shards=shards, **SAC)
        planned = replace(resumed(planned, earlier) if earlier else planned, save_replay=True)
        counters = earlier.counters if earlier else Counters()
        rules, saved = EvaluationRules(1, 5), []
        task = TrainingTask(counters.samples + 100, None, 10**6, rules, 60.0, counters)
        with suppress(Stalled):
            runtime.run(planned, task, lambda p: saved.append(p.learner.checkpoint))
        return list(filter(None, saved))[-1]

    checkpoints = [checkpoint_of(2)]
    for shards in (3, 1):
        checkpoints.append(checkpoint_of(shards, checkpoints[-1]))
    rows = [set(map(bytes, each.table["rows"])) for each in checkpoints]
    assert len(rows[0]) >= 150 and rows[0] < rows[1] < rows[2]


def once_measuring(act):
    """A watcher that acts once, inside the window."""
    waiting = [act]
    return lambda progress: progress.learner.stage == "measuring" and waiting and waiting.pop()()


@pytest.mark.parametrize(
    ("title", "message"),
    [
        ("LearnerActor", "^the learner stalled for"),
        ("ReplayActor", "^the replay stalled for"),
        ("CollectorActor", "^actor 0 stalled for"),
        ("Actor", "^every process was paused for"),
        ("raylet/raylet", "^Ray stalled for"),
    ],
)
def test_a_stop_far_shorter_than_the_timeout_is_named_and_gives_no_figure(title, message, measure):
    def stop():
        for process in (stopped := workers(title)):
            process.suspend()
        threading.Timer(0.6, lambda: [process.resume() for process in stopped]).start()

    with pytest.raises(Stalled, match=message) as stall:
        measure(
            job(named("Clock"), env_kwargs={"sleep": 0.001}, **PPO),
            1,
            once_measuring(stop),
            strict=True,
        )
    assert not stall.value.figures.faults


def test_a_stopped_actor_and_its_children_are_gone_before_its_successor_starts(measure):
    with socket.create_server(("127.0.0.1", 0)) as free:
        kwargs = {"port": free.getsockname()[1]}
    planned = job(SERVER, envs=1, step_timeout=1, env_kwargs=kwargs, **PPO)

    def stop():
        (actor,) = workers("CollectorActor.run")
        for process in (actor, *actor.children()):
            process.suspend()

    with pytest.raises(Stalled, match=r"^actor 0 stalled") as stall:
        measure(planned, 1, once_measuring(stop), strict=True)
    (fault,) = stall.value.figures.faults  # a port still taken would have made a second
    assert "no sign of life" in fault.cause and fault.recovery_seconds


def test_an_envs_output_reaches_the_user_and_fills_no_log(measure, caplog):
    with caplog.at_level(logging.INFO, "rollbench"):
        repeat = measure(job(TALKER, **PPO), 1)
    assert "actor 0 printed: step step" in caplog.text and len(caplog.text) < 20_000
    logs = {Path(f"/proc/{each.pid}/fd/1") for each in workers("CollectorActor")}
    assert sum(log.stat().st_size for log in logs) <= 2**20 < 2000 * repeat.ledger.collected


@pytest.mark.parametrize(
    ("title", "act", "message"),
    [
        ("LearnerActor", "suspend", "^the learner stalled: no sign of life"),
        ("ReplayActor", "suspend", "^the replay stalled: no sign of life"),
        ("ReplayActor", "kill", "^the replay died$"),
    ],
)
def test_a_lost_learner_or_replay_is_named_and_ended(title, act, message, measure):
    lost = []

    def strike():
        lost.extend(workers(title))
        getattr(lost[0], act)()

    with pytest.raises(ProcessDied, match=message):
        measure(job(named("Clock"), step_timeout=1, **PPO), 60, once_measuring(strike))
    assert not command_of(lost[0])


@pytest.mark.parametrize(("how", "shown"), [("hang", "time.sleep"), ("hang in C", "native code")])
def test_a_hung_baseline_is_ended(how, shown, runtime):
    hanging = job(named("Faulty"), env_kwargs={"how": how}, step_timeout=0.5, backend="serial")
    with pytest.raises(RunFailed, match=shown) as failure:
        runtime.run(hanging, WindowTask(1), print)
    assert "--step-timeout" in str(failure.value)


def trained(runtime, job, task):
    try:
        return runtime.run(job, task, lambda progress: None)
    except Stalled as stall:
        return stall.figures


@pytest.mark.parametrize("options", [PPO, PPO | {"max_policy_lag": 0}, SAC])
def test_the_actors_own_envs_evaluate_and_those_steps_stay_out_of_the_ledger(
    runtime, options, tmp_path
):
    kwargs = {"box": True, "length": 7, "count_in": str(tmp_path)}
    planned = job(named("Clock"), 2, env_kwargs=kwargs, rollout_length=25, **options)
    copies_before = len(list(tmp_path.iterdir()))
    training = trained(runtime, planned, TrainingTask(1000, None, 200, EvaluationRules(30)))
    assert len(list(tmp_path.iterdir())) - copies_before == 2 * 2
    assert [each.mean_return for each in training.curve] == [7] * len(training.curve)
    assert training.evaluation.episodes == 30 and len(training.curve) > 1
    assert training.ledger.collected + training.evaluation_steps == counted_steps(tmp_path)


@pytest.mark.parametrize(("how", "actors"), [("hang", 1), ("exit", 2)])
def test_an_actor_that_is_lost_in_evaluation_is_replaced_and_its_share_is_played(
    runtime, how, actors, tmp_path
):
    # Only an evaluation gets this far.
    kwargs = {"how": how, "at": 900, "once": str(tmp_path / "once")}
    faulty = job(named("Faulty"), actors, env_kwargs=kwargs, step_timeout=1, **PPO)
    training = trained(runtime, faulty, TrainingTask(100, None, 10**6, EvaluationRules(1000)))
    assert len(training.faults) == 1
    assert (training.evaluation.episodes, training.evaluation.mean_return) == (1000, 10)


def test_a_game_is_played_from_every_seat_on_ray(runtime):
    rules = EvaluationRules(40, opponent=Opponent("random"))
    planned = job(games.named("FirstWins"), 2, **PPO)
    evaluation = trained(runtime, planned, TrainingTask(300, None, 100, rules)).evaluation
    assert (evaluation.wins, evaluation.draws, evaluation.losses) == (20, 0, 20)


def test_the_death_of_ray_is_reported_as_that(measure):
    """The last, since it ends the Ray that the others share."""
    with pytest.raises(RayFailed, match=r"^Ray died: its raylet"):
        kill = once_measuring(lambda: workers("raylet/raylet")[0].kill())
        measure(job(named("Clock"), **PPO), 600, kill)
