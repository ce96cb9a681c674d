"""Runs deploy/slurm/rollbench.sbatch on a real Slurm with two nodes."""

import json

import pytest

from rollbench.bench import load
from tests.deploy.hosts import until
from tests.deploy.slurm import cluster

pytestmark = [pytest.mark.slurm, pytest.mark.timeout(1800)]

ENV = """
import json, os, pathlib, socket, time
from gymnasium.envs.classic_control import CartPoleEnv

class Env(CartPoleEnv):
    def __init__(self):
        super().__init__()
        self.folder = pathlib.Path.home()
        facts = {"host": socket.gethostname(), "cpus": sorted(os.sched_getaffinity(0))}
        facts["token"] = os.environ.get("RAY_AUTH_TOKEN")
        if "ROLLBENCH_WORKER" in os.environ:
            (self.folder / f"seen-{os.environ['SLURM_JOB_ID']}").write_text(json.dumps(facts))

    def step(self, action):
        time.sleep(0.01 * (not (self.folder / "hurry").exists()))
        return super().step(action)
"""
SMALL = "env.py:Env --envs-per-actor 2 --batch-size 64 --hidden 8"
TRAIN = f"train {SMALL} --actors 1 --max-steps 40000 --eval-episodes 2 --checkpoint-seconds 1"


@pytest.fixture
def slurm():
    with cluster() as started:
        (started.folder / "env.py").write_text(ENV)
        yield started


def test_two_sweeps_share_two_nodes_and_keep_to_their_own_cpus(slurm):
    sweep = f"sweep {SMALL} --actors 1 --repeats 1 --seconds 8 --no-baseline"
    jobs = [slurm.submit("--nodes 2 --cpus-per-task 1 --mem 3G", sweep) for _ in range(2)]
    until(lambda: {slurm.fact(job, "JobState") for job in jobs} != {"PENDING"}, "one has begun")
    for job in jobs:
        slurm.finish(job)
        result = load(slurm.folder / f"runs/slurm-{job}")
        (point,) = result.points
        assert point.status == "ok" and point.samples_per_second.median > 0
        assert [point.hosts[role] for role in ("learner", "actors")] == [
            [host.address] for host in slurm.hosts
        ]
        assert (result.machine.usable_cores, result.machine.memory_bytes) == (1, 3 * 2**30)
    assert slurm.fact(jobs[1], "StartTime") < slurm.fact(jobs[0], "EndTime")
    # The env wrote these files into the user's real home folder.
    first, second = (json.loads((slurm.folder / f"seen-{job}").read_text()) for job in jobs)
    assert sorted(first["cpus"] + second["cpus"]) == [0, 1]
    assert len(first["token"]) == 64 and first["token"] != second["token"]
    assert slurm.leftovers() == []
    assert not any("error" in slurm.output(job) for job in jobs)


def resumes_after(slurm, job):
    """Wait for a training job to be requeued, and check that it goes on from its checkpoint."""
    out = slurm.folder / f"runs/slurm-{job}"
    until(lambda: slurm.fact(job, "JobState") != "RUNNING", "the job has stopped")
    assert slurm.fact(job, "Restarts") == "1", slurm.output(job)
    until(lambda: slurm.fact(job, "JobState") != "COMPLETING", "its processes have ended")
    saved = load(out)
    assert saved.status == "interrupted" and 0 < saved.samples < 40_000, slurm.output(job)
    (slurm.folder / "hurry").touch()
    slurm.finish(job)
    result = load(out)
    assert (result.status, result.training.resumed_at) == ("complete", saved.samples)
    assert result.samples >= 40_000 and slurm.leftovers() == []


def started_training(slurm, options):
    job = slurm.submit(f"--nodes 2 --cpus-per-task 2 --mem 6G {options}", TRAIN)
    checkpoint = slurm.folder / f"runs/slurm-{job}/checkpoint.npz"
    waiting = "PENDING", "RUNNING"
    until(lambda: checkpoint.exists() or slurm.fact(job, "JobState") not in waiting, "it trains")
    assert checkpoint.exists(), slurm.output(job)
    return job


def test_training_that_meets_its_time_limit_is_requeued_and_resumed(slurm):
    job = started_training(slurm, "--time 3")
    resumes_after(slurm, job)
    assert "The time limit is near" in slurm.output(job)


def test_training_that_is_pre_empted_is_resumed(slurm):
    job = started_training(slurm, "--time 20")
    slurm.run("sbatch", "--partition=urgent", "--nodes=2", "--mem=7G", "--wrap=sleep 5")
    resumes_after(slurm, job)
    assert "PREEMPTION" in slurm.output(job)


def test_a_cancelled_job_ends_before_slurm_kills_it_and_leaves_nothing(slurm):
    job = started_training(slurm, "--time 20")
    slurm.run("scancel", job)
    until(lambda: slurm.fact(job, "JobState") == "CANCELLED", "the job has ended")
    assert slurm.fact(job, "ExitCode").endswith(":0"), slurm.output(job)
    assert slurm.leftovers() == []
    assert load(slurm.folder / f"runs/slurm-{job}").status == "interrupted"


def test_any_other_command_runs_on_one_node_and_a_failure_fails_the_job(slurm):
    good, bad = (slurm.submit("-c1 --mem 2G", f"check {env}") for env in ("env.py:Env", "No-v0"))
    slurm.finish(good)
    assert "1 usable cores, 2.00 GiB" in slurm.output(good)
    until(lambda: slurm.fact(bad, "JobState") == "FAILED", "the job has failed")
    assert slurm.fact(bad, "ExitCode") == "2:0"
