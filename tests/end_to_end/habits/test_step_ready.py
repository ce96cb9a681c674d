"""With --step-ready, no step is lost or matched with the wrong action."""

import numpy as np
import pytest

from rollbench.bench import sweep
from tests.end_to_end.habits.simulators import named
from tests.end_to_end.habits.using import SMALL, planned, trained
from tests.envs import counted_steps

UNEVEN = {"env_kwargs": {"number": "{index}"}, "envs_per_actor": 4, "vectorization": "threads"}


@pytest.mark.parametrize("how", ["threads", "async"])
def test_every_step_arrives_once_in_order_with_its_own_action_and_version(how):
    job = planned("Uneven", **UNEVEN | {"vectorization": how}, step_ready=0.5)
    collector, seen, late = job.build_collector(0), {}, 0
    for version in range(8):
        collector.policy.version = version
        hand_off = collector.collect()
        assert hand_off.samples == job.collector.rollout_size
        assert all(older < version for older, _ in hand_off.late)
        late += len(hand_off.late)
        for rollout in (*(each for _, each in hand_off.late), hand_off.rollout):
            after = np.roll(rollout.obs, -1, axis=0)
            after[rollout.last] = rollout.last_obs
            assert np.array_equal(after[:, :2], rollout.obs[:, :2] + [0, 1])
            assert (
                after[:, 2].tolist() == rollout.actions[:, 0].tolist() == rollout.rewards.tolist()
            )
            for number, step, _ in rollout.obs.tolist():
                seen.setdefault(number, []).append(step)
    collector.close()
    assert late
    assert all(steps == list(range(len(steps))) for steps in seen.values())
    assert hand_off.envs.samples.tolist() == [len(seen[number]) for number in range(4)]
    assert len(seen[0]) < len(seen[1])


@pytest.mark.parametrize("backend", ["serial", pytest.param("ray", marks=pytest.mark.ray)])
@pytest.mark.slow
def test_the_ledger_holds_every_step_that_the_envs_took(backend, tmp_path):
    kwargs = {"number": "{index}", "log": str(tmp_path), "slow": 0.01}
    options = {"backend": backend, "actors": 2, "max_steps": 1024, "max_policy_lag": 2}
    options |= UNEVEN | {"env_kwargs": kwargs, "step_ready": 0.5, "eval_every": 300}
    planned("Uneven", **options)
    first_look = counted_steps(tmp_path)
    run = trained("Uneven", **options).training
    assert run.ledger.balanced
    assert counted_steps(tmp_path) == run.ledger.collected + run.evaluation_steps + 2 * first_look
    assert run.policy_lag <= 2
    assert run.copies.shares[0] < min(run.copies.shares[1:]) and sum(
        run.copies.shares
    ) == pytest.approx(1)


def test_lock_step_with_a_slow_copy_gets_the_straggler_verdict():
    options = SMALL | UNEVEN | {"env_kwargs": {"number": "{index}", "slow": 0.04}, "epochs": 1}
    (point,) = sweep(named("Uneven"), **options, batch_size=16, seconds=0.1, repeats=2).points
    assert point.bottleneck == "straggler"
    assert point.copies.step_median < 0.04 <= 1.05 * point.copies.step_p99
    assert point.copies.shares == [0.25] * 4
    assert (
        "99th percentile" in point.verdict.evidence
        and "--vary step_ready=1.0,0.25" in point.verdict.command
    )
