"""Tests plans for a pipeline whose actors make 100 samples/s each, with a core each."""

import json
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner
from ray.autoscaler._private.util import prepare_config, validate_config

from rollbench.analysis.forecast.ceilings import Cores, Hardware, bytes_per_sample
from rollbench.bench import BadInput, plan, render
from rollbench.cli import config_file
from rollbench.cli.main import cli
from rollbench.config.machines import Machines, machine_kind
from rollbench.config.settings import Settings
from rollbench.core.metrics.device import DeviceReport
from rollbench.results import store
from rollbench.results.figures import configuration
from rollbench.results.tune import TuneResult
from tests import fakes, pipelines

ROOT = Path(__file__).parents[3]
HOUR = 3600 * 100  # samples that one actor makes in it
SMALL = {"name": "small", "cores": 2, "price_per_hour": 1}
GPU = {"name": "gpu", "cores": 2, "price_per_hour": 3, "learner_speed": 10}
WORKER = {"name": "worker", "cores": 4, "price_per_hour": 1}


@pytest.fixture(autouse=True)
def ray_costs_nothing(monkeypatch):
    for name in ("costs._IDLE_ACTOR", "ceilings._IDLE_WORKER", "ceilings._CPU_PER_BYTE"):
        monkeypatch.setattr(f"rollbench.analysis.forecast.{name}", 0)


def result_of(sizes=None, **pipeline):
    sizing = pipelines.plan({"actors": 1}, hidden=1).sizing
    sizing = replace(sizing, bytes=replace(sizing.bytes, **sizes or {}))
    return pipelines.swept(pipelines.measured(**{"actor_cpu": 0.01} | pipeline), sizing)


@pytest.fixture
def planned(tmp_path):
    def planned(result, learner=(SMALL,), workers=(WORKER,), **goal):
        file = tmp_path / "machines.yaml"
        file.write_text(json.dumps({"learner": learner, "workers": workers}))
        return plan(result, machines=file, **{"samples": 400 * HOUR} | goal)

    return planned


def test_the_cheapest_way_to_meet_the_deadline_has_no_worker_too_many(planned):
    # The learner is the limit at 1,000 samples/s, which three workers reach and four waste.
    found = planned(result_of(learner=1000), deadline=45)
    best = found.options[0]
    assert (best.machines, best.limit) == ({"small": 1, "worker": 3}, "learner")
    assert (best.hours, best.cost) == pytest.approx((40, 160), rel=0.02)
    assert best.hours_low < best.hours < best.hours_high and best.cost_high == 4 * best.hours_high
    assert 10 <= best.actors <= 12
    assert "More machines stop helping at small + 3 × worker" in " ".join(found.answer)


@pytest.mark.parametrize(("deadline", "cores"), [(101, 4), (10.1, 40), (3.25, 124)])
def test_without_a_file_it_finds_the_fewest_cores(deadline, cores):
    best = plan(result_of(learner=1e9), samples=400 * HOUR, deadline=deadline).options[0]
    assert (best.cost, best.machines) == (None, {})
    assert (best.cores, best.meets_goal) == (cores, True)


def test_a_gpu_pays_only_where_the_learner_is_the_limit(planned):
    slow = planned(result_of(learner=1000), [SMALL, GPU], deadline=10)
    assert slow.options[0].learner == "gpu" and "The GPU pays" in " ".join(slow.answer)
    fast = planned(result_of(), [SMALL, GPU], deadline=10)
    assert fast.options[0].learner == "small" and "A GPU does not pay" in " ".join(fast.answer)


def test_a_gpu_of_unknown_speed_gets_no_verdict(planned):
    unknown = {key: value for key, value in GPU.items() if key != "learner_speed"}
    answer = " ".join(planned(result_of(learner=1000), [SMALL, unknown], deadline=10).answer)
    assert "Whether a GPU pays is unknown for gpu" in answer and "does not pay" not in answer
    machines = [SMALL, unknown | {"name": "cheap-gpu", "price_per_hour": 0.01}, GPU]
    answer = " ".join(planned(result_of(learner=1000), machines, deadline=10).answer)
    assert "The GPU pays. The best option without one: small" in answer


def test_the_fastest_within_a_cost(planned):
    expensive = GPU | {"price_per_hour": 30}
    for most, learner in ((200, "small"), (300, "gpu")):
        best = planned(result_of(learner=1000), [SMALL, expensive], max_cost=most).options[0]
        assert best.learner == learner and best.cost <= most
    found = planned(result_of(learner=1000), max_cost="$5")
    assert found.answer[0].startswith("Nothing is within $5.00. The cheapest: small + ")


def test_a_deadline_that_the_lag_bound_forbids_names_the_settings(planned):
    result = result_of()
    for point in result.points:
        point.sizing = replace(point.sizing, samples_per_update=256, outstanding_limit=512)
    found = planned(result, deadline=5)
    assert found.answer[0].startswith("Nothing meets the deadline of 5 hours")
    assert "allows at most 32 such actors" in " ".join(found.answer)
    assert max(each.actors for each in found.options) <= 32


@pytest.mark.parametrize(
    ("worker", "sizes", "rate", "limit"),
    [
        ({}, {}, 400, "cpu"),
        ({"threads_per_core": 2}, {}, 230, "cpu"),
        ({"core_speed": 0.5}, {}, 200, "cpu"),
        ({"threads_per_core": 2, "core_efficiency": 0.75}, {}, 300, "cpu"),
        ({"memory_gib": 1.13}, {}, 200, "memory"),  # 1 GiB, and two actors of 60 MiB
        ({"network_gbps": 0.008}, {"step": 10_000}, 100, "network"),
    ],
)
def test_it_counts_hyperthreads_memory_and_the_network(planned, worker, sizes, rate, limit):
    tiny = SMALL | {"cores": 0.2, "price_per_hour": 9}
    best = planned(result_of(sizes), [tiny], [WORKER | worker | {"max_count": 1}]).options[0]
    assert (best.samples_per_second.median, best.limit) == (pytest.approx(rate, rel=0.02), limit)


def test_each_worker_loses_cores_to_its_own_ray_and_none_to_the_head(planned, monkeypatch):
    monkeypatch.setattr("rollbench.analysis.forecast.ceilings._IDLE_WORKER", 0.25)
    result = result_of(learner=1e9, replay=1e9)
    for point in result.points:  # the sweep's machine ran the head, and other programs
        (host,) = point.repeats[0].hosts
        hosts = [replace(host, cores_used=point.actors + 0.75)]
        point.repeats = [replace(each, hosts=hosts) for each in point.repeats]
    workers = [WORKER | {"cores": 1, "max_count": 4}]
    best = planned(result, [SMALL | {"cores": 1}], workers, deadline=1).options[0]
    assert best.samples_per_second.median == pytest.approx(300, rel=0.02)


@pytest.mark.parametrize(("learner_cores", "rate"), [(8, 200), (1, 100)])
def test_bytes_between_machines_cost_cpu_at_both_ends(planned, monkeypatch, learner_cores, rate):
    monkeypatch.setattr("rollbench.analysis.forecast.ceilings._CPU_PER_BYTE", 1e-6)
    # Sending a sample takes as long as making it. The learner's machine has no room for actors.
    result = result_of({"step": 10_000, "first_observation": 0})
    learner = SMALL | {"cores": learner_cores, "memory_gib": 1.01}
    best = planned(result, [learner], [WORKER | {"max_count": 1}]).options[0]
    assert best.samples_per_second.median == pytest.approx(rate, rel=0.03)


def test_a_learner_that_was_measured_on_a_gpu_is_not_taken_for_a_cpus(planned):
    result = result_of()
    last = result.points[-1].repeats
    last[-1] = replace(last[-1], device=DeviceReport("cuda", 1))
    with pytest.raises(BadInput, match="'small' needs a learner_speed"):
        planned(result)


@pytest.mark.parametrize("workers", [[WORKER | {"name": "<b>: #x $a$"}], []])
def test_its_files_are_taken_by_ray_and_by_train(planned, tmp_path, workers):
    out = tmp_path / "plan"
    found = planned(result_of(learner=1000), workers=workers, out=out)
    best = found.options[0]
    cluster = prepare_config(yaml.safe_load((out / "cluster.yaml").read_text()))
    validate_config(cluster)
    nodes = cluster["available_node_types"].values()
    counts = [node.get("max_workers") or 1 for node in nodes]
    names = [node["node_config"]["InstanceType"] for node in nodes]
    assert dict(zip(names, counts, strict=True)) == best.machines
    assert sum(n * e["resources"]["CPU"] for n, e in zip(counts, nodes, strict=True)) > best.actors
    settings = Settings.parse(config_file.read(out / "train.yaml"))
    assert (settings.actors, settings.max_steps) == ((best.actors,), 400 * HOUR)
    assert settings.eval_every == 20 * HOUR
    page = (out / "plan.html").read_text()
    assert "<svg" in page and "<b>" not in page
    with pytest.raises(BadInput, match=r"plan\.json exists"):
        planned(result_of(), out=out)


@pytest.mark.parametrize(
    ("named", "is_known"),
    [({}, False), ({"name": "c7a.xlarge"}, True), ({"instance_type": "m7i-flex.xlarge"}, True)],
)
def test_the_cluster_file_points_out_a_machine_that_is_no_aws_type(
    planned, tmp_path, named, is_known
):
    head = SMALL | {"instance_type": "c7a.large"}
    planned(result_of(learner=1000), [head], [WORKER | named], out=tmp_path / "plan")
    asked = re.findall(r"Replace the (\w+)", (tmp_path / "plan/cluster.yaml").read_text())
    assert asked == ([] if is_known else ["worker"])


def test_the_command_needs_neither_ray_nor_torch_and_reads_the_last_release():
    old = ROOT / "tests/release/12d73d7/sweep"
    arguments = ["plan", str(old), "--samples=500M", f"--machines={ROOT}/examples/machines.yaml"]
    script = (
        "import sys; sys.modules.update(ray=None, torch=None, gymnasium=None)\n"
        "from rollbench.cli.main import main; main()"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, *arguments, "--json"])
    best = json.loads(printed)["options"][0]
    assert best["hours"] == pytest.approx(5e8 / best["samples_per_second"]["median"] / 3600)


def test_report_forecasts_for_each_count_of_cores_and_leaves_the_result_alone(tmp_path):
    file = store.save(result_of(learner=1e9), tmp_path)
    stored, asked = file.read_bytes(), ["--forecast=16,64", "--forecast-cores=8,32"]
    done = CliRunner().invoke(cli, ["report", str(tmp_path), *asked, "--json"])
    found = {
        (each["actors"], each["cores"]): round(each["samples_per_second"]["median"], -1)
        for each in json.loads(done.stdout)["forecast"]
    }
    assert found == {(16, 8): 800, (64, 8): 800, (16, 32): 1600, (64, 32): 3200}
    for form in ("table", "html"):
        done = CliRunner().invoke(cli, ["report", str(tmp_path), *asked, f"--format={form}"])
        assert "64 actors on 32 cores give" in done.stdout
    assert file.read_bytes() == stored


def test_what_no_plan_can_be_made_from():
    with pytest.raises(BadInput, match="result of sweep or tune, but was given that of train"):
        plan(fakes.train(), samples=1)
    with pytest.raises(BadInput, match="at least 2 repeats"):
        plan(result_of(drift=(1,)), samples=1)
    with pytest.raises(BadInput, match="--max-cost needs prices"):
        plan(result_of(), samples=1, max_cost=5)
    assert "cores" in render(plan(result_of(), samples="1e6"))


def read(tmp_path, price, more=""):
    text = f"learner:\n  - name: a\n    cores: 4\n    price_per_hour: {price}\n{more}"
    (tmp_path / "m.yaml").write_text(text)
    return Machines.read([tmp_path / "m.yaml"])


@pytest.mark.parametrize(
    ("price", "amount", "sign"),
    [("$1.20", 1.2, "$"), ("1.20 €", 1.2, "€"), ("'£1,200.50'", 1200.5, "£"), (".5", 0.5, "")],
)
def test_a_price_may_have_a_currency_sign(tmp_path, price, amount, sign):
    machines = read(tmp_path, price)
    assert (machines.learner[0].price_per_hour, machines.currency) == (amount, sign)


@pytest.mark.parametrize(
    ("price", "more", "message"),
    [
        ("-1", "", "price_per_hour: .*greater than or equal to 0"),
        ("1,20 €", "", "write a point before the decimals"),
        ("1,200", "", "ambiguous"),
        ("", "", "price_per_hour is missing"),
        ("yes", "", "price_per_hour: .*valid number"),
        ("1", "    core_sped: 2", "entry 1: an unknown key 'core_sped'; did you mean 'core_speed'"),
        ("1", "wrokers: []", "did you mean 'workers'"),
        ("$1", "workers: [{name: b, cores: 1, price_per_hour: €1}]", r"mixes \$ with €"),
        ("1", "workers: [{name: a, cores: 4, price_per_hour: 2}]", "another price"),
        ("1", "  - {name: a, cores: 4, price_per_hour: 1}", "listed twice"),
    ],
)
def test_a_mistake_in_the_machines_file_is_named(tmp_path, price, more, message):
    with pytest.raises(BadInput, match=message):
        read(tmp_path, price, more)


def test_a_search_won_by_one_process_is_planned_from_its_fastest_on_ray():
    swept = result_of()
    slow = pipelines.measured(actor_cpu=0.01)[0]
    slow.sizing, slow.overrides = swept.points[0].sizing, {"learner_threads": 2}
    alone = fakes.point(1, 10**6, overrides={"backend": "serial"})
    alone.sizing = replace(slow.sizing, backend="serial")
    fields = dict(swept) | {"kind": "tune", "points": [slow], "limits": {}}
    finalists = [alone, slow, swept.points[-1]]
    result = TuneResult(**fields, defaults=slow.identity(), finalists=finalists)
    found = plan(result, samples=3600 * 10**6)
    assert f"plan is based on {configuration(swept.points[-1])}, at" in " ".join(found.answer)
    assert "was faster here: 1,000,000 samples/s, or 1.00 hours" in found.warnings[0]
    assert not any("was faster" in each for each in plan(swept, samples=HOUR).warnings)


def test_the_settings_name_an_env_file_by_its_whole_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "sim.py").touch()
    result = result_of()
    result.config["env"] = "sim.py:Sim"
    assert plan(result, samples=HOUR).settings["env"] == f"{tmp_path}/sim.py:Sim"


def test_the_slurm_script_asks_for_the_first_option_and_trains_it(planned, tmp_path):
    out = tmp_path / "a plan; $(x)"
    best = planned(result_of(learner=1000), deadline=45, out=out).options[0]
    script = (out / "train.sbatch").read_text()
    asked = dict(re.findall(r"(?m)^#SBATCH --([\w-]+)=(.*)", script))
    assert (asked["nodes"], asked["cpus-per-task"]) == ("4", "4")
    assert int(asked["time"].split(":")[0]) >= int(best.hours_high)
    assert 4 * int(re.search(r"ROLLBENCH_SLOTS:-(\d+)", script)[1]) > best.actors
    (fake := tmp_path / "rollbench").write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
    fake.chmod(0o755)
    job = {"PATH": f"{tmp_path}:/usr/bin:/bin", "SLURM_JOB_ID": "7", "SLURM_JOB_NUM_NODES": "1"}
    training = ["train", "--out", "runs/slurm-7", "--config", str(out / "train.yaml")]
    for options in ([], ["--resume", "--out", "runs/an earlier job"]):
        printed = subprocess.check_output(["bash", out / "train.sbatch", *options], env=job)
        assert printed.decode().splitlines() == training + options


def test_large_weights_travel_once_to_each_host():
    job = result_of({"weights": 10**8}).points[0].sizing.at(8)
    one, four = (
        bytes_per_sample(job, job.bytes, Hardware(Cores(8), worker_hosts=n)) for n in (1, 4)
    )
    assert four == 4 * one


def test_a_replay_that_is_the_limit_is_given_shards(planned):
    best = planned(result_of(replay=500), [SMALL | {"cores": 8}], deadline=25).options[0]
    assert best.replay_shards > 1 and best.samples_per_second.median > 1500


def test_a_noisy_result_is_refused_by_the_plan_as_by_the_forecast(planned):
    with pytest.raises(BadInput, match="vary too much"):
        planned(result_of(drift=(0.5, 1, 2)))


def test_amounts_are_read_with_their_units(planned):
    learner = [SMALL | {"memory_gib": "32GB"}]
    found = planned(result_of(), learner, deadline="4d", max_cost="$1,500")
    assert (found.deadline, found.max_cost) == (96, 1500)
    assert [planned(result_of(), deadline=each).deadline for each in ("72h", "90 min")] == [72, 1.5]
    assert machine_kind(learner[0]).memory_gib == 32
    with pytest.raises(BadInput, match="--deadline: has an unknown unit"):
        planned(result_of(), deadline="2 months")
