"""How a sweep reports episodes and resets, and how it starts from a trained checkpoint."""

import pytest

from rollbench.analysis import sweep_warnings
from rollbench.analysis.verdict import judge
from rollbench.bench import BadInput, render, sweep, train
from rollbench.config.settings import Settings
from rollbench.core.metrics.timers import PhaseTimer
from tests import fakes, pipelines
from tests.envs import named
from tests.jobs import job
from tests.lives import survey_of

QUICK = {"backend": "serial", "actors": 1, "repeats": 1, "seconds": 0.02, "hidden": 8}
IDLE = pipelines.usage(update=0.01, blocked=0.99)
SETTINGS = Settings.parse({"env": "E"})


def test_each_point_reports_its_episodes():
    result = sweep(named("Clock"), env_kwargs={"length": 7}, batch_size=32, **QUICK)
    (point,) = result.points
    assert point.episode_length == 7
    assert point.episodes == pytest.approx(point.repeats[0].trained / 7, abs=8)
    assert f"{point.episodes:,}" in render(result).partition("Episodes")[2]


@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
def test_a_vector_envs_resets_are_timed_apart(mode, monkeypatch):
    now = [0.0]

    def taking(seconds, method):
        def timed(*arguments, **options):
            now[0] += seconds
            return method(*arguments, **options)

        return timed

    monkeypatch.setattr(PhaseTimer.__init__, "__defaults__", (lambda: now[0],))
    planned = job(named("clocks"), envs=1, env_kwargs={"mode": mode, "length": 5}, batch_size=60)
    collector = planned.build_collector(0)
    env = collector.driver.envs.vector_env.envs[0]
    env.step, env.reset = taking(1, env.step), taking(21, env.reset)
    hand_off = collector.collect()
    extra = 20 if mode == "NextStep" else 21  # in NextStep mode, one second counts as a step
    assert hand_off.usage.phases["reset"] == extra * hand_off.episodes.count > 0


@pytest.mark.parametrize(("reset", "named_"), [(0.3, True), (0.1, False)])
def test_the_verdict_names_resets_that_are_a_large_share(reset, named_):
    point = pipelines.point(pipelines.usage(env_step=1 - reset, reset=reset), IDLE)
    _, verdict = judge(point, SETTINGS)
    assert (f"Resets take {reset:.0%}" in verdict.evidence) == named_
    assert ("--checkpoint" in verdict.evidence) == named_


def test_envs_that_slow_each_other_down_are_named():
    one, four = (
        pipelines.point(pipelines.usage(env_step=n), IDLE, count=n, rate=100) for n in (1, 4)
    )
    assert "slow each other" not in judge(one, SETTINGS, one)[1].evidence
    _, verdict = judge(four, SETTINGS, one)
    assert "4.0× as long as with 1 actor" in verdict.evidence


def test_a_correction_says_how_much_of_an_episode_was_seen():
    point = fakes.point(1, 500, envs=64, steps_per_env=96, correction=2.0)
    (warning,) = sweep_warnings.warnings(
        fakes.sweep(point, survey=survey_of(reset=1.2, length=1200))
    )
    assert "at 1 actor × 64 envs the windows saw 8% of an episode" in warning
    assert "assumed" in warning and "multiplied by 2.00" in warning


def test_an_episode_that_never_ends_is_said():
    result = sweep(named("Clock"), env_kwargs={"length": 10**9}, batch_size=32, **QUICK)
    assert any("No episode ended" in each and "assume" in each for each in result.warnings)


def test_a_survey_that_breaks_costs_no_measurement(tmp_path):
    kwargs = {"how": "raise", "once": str(tmp_path / "once")}
    result = sweep(named("Faulty"), env_kwargs=kwargs, batch_size=32, **QUICK)
    assert result.survey is None and result.points[0].status == "ok"
    assert any("the simulator broke" in warning for warning in result.warnings)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    out = tmp_path_factory.mktemp("trained")
    options = {"backend": "serial", "actors": 1, "max_steps": 30_000, "eval_episodes": 1}
    train("CartPole-v1", out=out, eval_every=30_000, **options)
    return out


@pytest.mark.parametrize("file", ["", "checkpoint.npz"])
def test_a_sweep_from_a_checkpoint_has_the_trained_policys_episodes(trained, file):
    options = QUICK | {"hidden": (64, 64), "seconds": 0.1}  # time for long episodes on a busy host
    result = sweep("CartPole-v1", checkpoint=str(trained / file), **options)
    assert result.survey.resets.mean_gap > 100  # an untrained policy's episodes last 22 steps
    assert result.points[0].episode_length > 100


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        ("", r"widths \(4, 64, 64, 2\), but this sweep trains .* \(4, 8, 2\)"),
        ("policy.npz", "needs the checkpoint.npz"),
        ("result.json", "cannot read the checkpoint"),
        ("absent", "cannot read the checkpoint .*absent"),
    ],
)
def test_a_checkpoint_that_does_not_fit_is_refused(trained, file, cause):
    with pytest.raises(BadInput, match=cause):
        sweep("CartPole-v1", checkpoint=str(trained / file), **QUICK)
