"""Tests forecasts and plans with central inference, against a simulation of the server."""

import json
from dataclasses import replace

import pytest
import yaml

from rollbench.analysis.forecast.ceilings import Cores, Hardware, bytes_per_sample
from rollbench.analysis.forecast.forecasting import Question, forecast
from rollbench.analysis.forecast.serving import STREAM_CPU
from rollbench.bench import BadInput, plan, render
from rollbench.cli import config_file
from rollbench.config.machines import Machines, as_file, machine_kind
from rollbench.config.settings import Settings
from rollbench.core.metrics.survey import Link
from tests import pipelines
from tests.analysis.forecast.served import SERVER_BYTES, Served

CPU = {"name": "cpu", "cores": 8, "price_per_hour": 1}
GPU = {"name": "card", "cores": 8, "price_per_hour": 2, "gpus": 1, "learner_speed": 1}
FAST = {"inference_call_seconds": 1e-3, "inference_row_seconds": 1e-6}


def forecast_of(result, actors, cores=256):
    (found,), outlook = forecast(result, Question([actors], [cores]))
    return found, outlook


def in_actors(env, inference, learner=1e7):
    """Return a sweep whose actors wait `env` seconds for a step, and compute for `inference`."""

    def at(n):
        rate = n / (env + inference)
        actors = pipelines.usage(rate * inference, env_step=rate * env, inference=rate * inference)
        training = pipelines.usage(update=rate / learner, blocked=1 - rate / learner)
        return pipelines.point(actors, training, None, n, rate, cores_used=actors.cpu)

    return pipelines.swept([at(1), at(2)])


@pytest.fixture
def planned(tmp_path):
    def planned(result, learner, workers=(), **goal):
        file = tmp_path / "machines.yaml"
        file.write_text(json.dumps({"learner": learner, "workers": workers}))
        return plan(result, machines=file, **{"samples": 10**8} | goal)

    return planned


@pytest.mark.parametrize(
    ("served", "bottleneck"),
    [
        (Served(), "inference"),  # The actors move in step, and each one more is nearly free.
        (Served(per_row=5e-4), "inference"),  # The rows fill the server.
        (Served(step=0.02, jitter=0.9), "env"),  # The actors arrive at random.
        (Served(fixed=1e-3, per_row=5e-4, jitter=0.9), "inference"),
    ],
)
def test_it_predicts_the_rate_of_eight_times_the_actors(served, bottleneck):
    found, outlook = forecast_of(served.swept(), 64)
    estimate, true = found.samples_per_second, served.rate(64)
    assert estimate.median == pytest.approx(true, rel=0.07) and estimate.low < true < estimate.high
    assert found.bottleneck == bottleneck
    full = 64 / (served.fixed + 64 * served.per_row)
    assert found.ceilings["inference"] == pytest.approx(full, rel=0.01)
    assert outlook.backtest.forecast == pytest.approx(outlook.backtest.measured, rel=0.07)
    assert "one inference server on 1 thread" in outlook.assumptions[1]


@pytest.mark.parametrize(
    ("served", "counts", "reason"),
    [
        (Served(), (1,), "no point measured the inference server"),
        (Served(), (1, 4), "all held about 4 requests"),
        (Served(step=0.1, fixed=1e-3), (2, 4), "all held about 1 request,"),
    ],
)
def test_it_declines_without_batches_of_two_sizes(served, counts, reason):
    forecasts, outlook = forecast(served.swept(counts), Question([16]))
    assert not forecasts and reason in outlook.declined[0]
    with pytest.raises(BadInput, match=reason):
        plan(served.swept(counts), samples=1)


def test_two_batch_sizes_give_a_forecast_that_is_unchecked():
    found, outlook = forecast_of(Served().swept((1, 2, 4)), 16)
    assert found.samples_per_second.median == pytest.approx(Served().rate(16), rel=0.03)
    assert outlook.backtest is None


def test_the_servers_threads_need_cores():
    served = Served(step=1e-3, fixed=1e-3, per_row=1e-3, cores=4)
    roomy, tight = (forecast_of(served.swept(), 64, n)[0].samples_per_second for n in (16, 2))
    assert roomy.median == pytest.approx(served.rate(64), rel=0.05)
    assert tight.median == pytest.approx(roomy.median / 2, rel=0.03)


def test_a_round_trip_that_was_measured_is_counted_once():
    served = Served(trip=4e-3)
    found, _ = forecast_of(served.swept((2, 4, 8), link=Link(5e-3, 1e9)), 16)
    assert found.samples_per_second.median == pytest.approx(served.rate(16), rel=0.03)


def test_actors_on_workers_pay_a_round_trip_and_a_stream_on_every_step(planned):
    # The learner's machine has memory for the server, but not for an actor too.
    head, worker = GPU | {"memory_gib": 2.03}, CPU | {"name": "w", "cores": 64, "max_count": 1}
    result = Served(device="cuda").swept(link=Link(2e-3, 1e9))
    few = planned(result, [head], [worker | {"memory_gib": 1.25}]).options[0]
    assert (few.actors, few.workers, few.limit) == (4, 1, "memory")
    assert few.samples_per_second.median == pytest.approx(Served(trip=2e-3).rate(4), rel=0.03)
    many = planned(result, [head], [worker]).options[0]
    assert many.limit == "inference"
    assert many.samples_per_second.median == pytest.approx(1 / STREAM_CPU, rel=0.03)
    with pytest.raises(BadInput, match="no machine has enough memory"):
        planned(result, [head | {"memory_gib": 1.9}], [worker])


def test_without_a_gpu_each_worker_adds_a_server_and_needs_memory_for_it(planned):
    served = Served(per_row=5e-4, cores=1)
    head, worker = CPU | {"memory_gib": 1.01}, CPU | {"name": "w", "max_count": 4}
    found = planned(served.swept(), [head], [worker], max_cost=10**6)
    best = found.options[0]
    assert (best.workers, best.inference) == (4, "central")
    true = replace(served, hosts=4).rate(best.actors)
    assert best.samples_per_second.median == pytest.approx(true, rel=0.07)
    assert true > 3 / served.per_row and best.memory_bytes > 2**30 + SERVER_BYTES
    assert "centrally on 1 thread of each worker" in " ".join(found.answer)
    assert not any("round trip to the inference" in line for line in found.assumptions)
    with pytest.raises(BadInput, match="no machine has enough memory"):
        planned(served.swept(), [head], [worker | {"memory_gib": 1.9}])


def test_a_sweep_with_a_server_on_each_host_forecasts_more_such_hosts():
    served = Served(per_row=5e-4, cores=1, hosts=2)
    found, outlook = forecast_of(served.swept((4, 8, 16), link=Link(1e-3, 1e9)), 128, cores=128)
    true = replace(served, hosts=8).rate(128)
    assert found.samples_per_second.median == pytest.approx(true, rel=0.07)
    assert outlook.backtest.forecast == pytest.approx(outlook.backtest.measured, rel=0.07)
    assert "an inference server for each of 8 hosts" in outlook.assumptions[1]


def test_it_declines_if_only_some_hosts_had_their_own_server():
    result = Served(hosts=2).swept((4, 8, 16))
    for repeat in result.points[-1].repeats:
        repeat.hosts[:] = [*repeat.hosts, replace(repeat.hosts[1], address="x", other_roles=[])]
    forecasts, outlook = forecast(result, Question([32]))
    assert not forecasts and "hosts of one kind" in outlook.declined[0]


def test_observations_travel_to_the_learners_server_and_weights_to_the_workers_own():
    job, hardware = Served().point(4).sizing, Hardware(Cores(8), remote=1.0)
    sizes = replace(job.bytes, step=1000, first_observation=900, weights=10**9)
    assert bytes_per_sample(job, sizes, hardware) == pytest.approx(1900, rel=0.001)
    each_update = 10**9 / max(job.round_size, job.samples_per_update)
    assert bytes_per_sample(job, sizes, replace(hardware, own_servers=2)) == each_update


def test_a_plan_adds_actors_until_the_server_is_full_and_keeps_its_mode(planned, tmp_path):
    served = Served(per_row=5e-4, cores=2)
    found = planned(served.swept(), [CPU], out=tmp_path / "out")
    best = found.options[0]
    assert (best.limit, best.inference) == ("inference", "central")
    assert best.samples_per_second.median == pytest.approx(served.rate(best.actors), rel=0.07)
    assert best.samples_per_second.median > 0.9 / served.per_row
    assert best.memory_bytes > 2**30 + SERVER_BYTES
    settings = Settings.parse(config_file.read(tmp_path / "out/train.yaml"))
    assert (settings.inference, settings.inference_threads) == ("central", 2)
    assert "runs inference centrally on 2 threads." in " ".join(found.answer)
    assert "central" in render(found)


def test_the_forecast_says_whether_a_gpu_is_worth_probing():
    _, heavy = forecast_of(in_actors(env=0.01, inference=0.03), 8)
    assert "3.9× as much. To see whether a real one pays" in heavy.what_if[-1]
    for result in (in_actors(0.01, 2e-5), in_actors(0.01, 0.03, learner=150)):
        assert "would gain less than 5%" in forecast_of(result, 8)[1].what_if[-1]


def test_a_probed_gpu_is_chosen_for_inference_where_it_pays(planned):
    found = planned(in_actors(env=0.005, inference=0.03), [CPU, GPU | FAST])
    best, answer = found.options[0], " ".join(found.answer)
    assert (best.learner, best.inference) == ("card", "central")
    assert found.settings["inference"] == "central"
    true = Served(fixed=1e-3, per_row=1e-6 + 30e-6).rate(best.actors)
    assert best.samples_per_second.low < true < best.samples_per_second.high
    assert "The GPU pays" in answer and "centrally on the GPU of card" in answer
    assert "rests on the probe" in answer


def test_a_small_network_stays_in_the_actors_of_a_gpu_machine(planned):
    found = planned(in_actors(env=0.001, inference=2e-5), [GPU | FAST])
    assert found.settings["inference"] == "actor" and "inference_threads" not in found.settings
    assert "runs inference in the actors, for" in " ".join(found.answer)


def test_a_gpu_that_was_not_probed_gains_nothing(planned):
    found = planned(in_actors(env=0.005, inference=0.03), [CPU, GPU])
    assert (found.options[0].learner, found.settings["inference"]) == ("cpu", "actor")
    assert "Whether a GPU for inference pays is unknown for card" in " ".join(found.answer)


def test_inference_moves_into_the_actors_of_many_cores_only_if_that_was_probed(planned):
    result, large = Served(per_row=2e-3, cores=1).swept(), CPU | {"cores": 64}
    assert planned(result, [large]).options[0].inference == "central"
    found = planned(result, [large | {"actor_inference_seconds": 0.01}])
    assert found.settings["inference"] == "actor" and "inference_threads" not in found.settings
    assert found.options[0].samples_per_second.median == pytest.approx(64 / 0.01, rel=0.05)


def test_inference_that_was_measured_on_a_gpu_is_not_taken_for_a_cpus(planned):
    result, machine = Served(device="cuda").swept(), CPU | {"learner_speed": 0.1}
    with pytest.raises(BadInput, match="'cpu' needs inference_call_seconds"):
        planned(result, [machine])
    slow = {"inference_call_seconds": 0.01, "inference_row_seconds": 0.01}
    assert 90 < planned(result, [machine | slow]).options[0].samples_per_second.median < 100
    with pytest.raises(BadInput, match="'w' needs inference_call_seconds"):
        planned(result, [machine | slow], [CPU | {"name": "w"}])


def test_a_machines_file_holds_both_parts_of_a_call(tmp_path):
    file = tmp_path / "m.yaml"
    file.write_text(as_file(GPU | FAST | {"actor_inference_seconds": 2e-5}))
    machines = Machines.read([file])
    assert machines.learner[0].inference_row_seconds == 1e-6
    assert machines.workers[0].inference_row_seconds == 1e-6
    assert machines.workers[0].actor_inference_seconds == 2e-5
    file.write_text(yaml.safe_dump({"learner": [GPU | {"inference_call_seconds": 0.1}]}))
    with pytest.raises(BadInput, match="give both"):
        Machines.read([file])


@pytest.mark.parametrize(
    ("entry", "has_gpu"),
    [
        ({"name": "g5.xlarge"}, True),
        ({"name": "big", "instance_type": "p4d.24xlarge"}, True),
        ({"name": "cheap-gpu"}, True),
        ({"name": "cpu-nogpu"}, False),
        ({"name": "c7g.large"}, False),
        ({"name": "g5.xlarge", "gpus": 0}, False),
    ],
)
def test_a_gpu_is_known_from_the_entry_or_else_the_instance_type(entry, has_gpu):
    assert machine_kind(CPU | entry).has_gpu == has_gpu
