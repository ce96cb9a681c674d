"""A user's script that calls `ray.init()` before rollbench, and goes on using Ray afterwards."""

import os

import psutil
import pytest
import ray

from rollbench import bench

SMALL = {"envs_per_actor": 2, "batch_size": 128, "cluster_wait": 0}
SWEEP = SMALL | {"seconds": 0.2, "repeats": 1}


@ray.remote(num_cpus=1)
class Theirs:
    def pid(self):
        return os.getpid()


def assert_ray_is_as_it_was():
    assert ray.get(theirs.pid.remote()) == pid
    assert ray.available_resources()["CPU"] == 3
    assert {group["state"] for group in ray.util.placement_group_table().values()} <= {"REMOVED"}
    ours = [each for each in psutil.process_iter(["cmdline"]) if is_ours(each.info["cmdline"])]
    _, alive = psutil.wait_procs(ours, timeout=60)
    assert not alive


def is_ours(command):
    roles = ("ray::Collector", "ray::Learner", "ray::Replay", "ray::Baseline")
    return bool(command) and command[0].startswith(roles)


ray.init(num_cpus=4, include_dashboard=False, object_store_memory=100 * 2**20)
theirs = Theirs.remote()
pid = ray.get(theirs.pid.remote())

result = bench.sweep("CartPole-v1", actors=2, **SWEEP)
assert [point.status for point in result.points + result.baselines] == ["ok", "ok"]
assert_ray_is_as_it_was()

# This run needs every CPU that the sweep reserved, so they must have been released.
result = bench.train("CartPole-v1", actors=2, max_steps=256, eval_episodes=1, **SMALL)
assert result.samples >= 256
assert_ray_is_as_it_was()

for options, refusal in [
    ({"actors": 3}, "need 4 CPUs, but the cluster has 4, of which other jobs hold 1"),
    ({"actors": 1, "device": "cuda"}, "needs a node with a GPU and a CPU"),
    ({"actors": 1, "address": "127.0.0.1:1"}, "connected to the Ray at .*, not 127.0.0.1:1"),
]:
    # Keeping the exception keeps its traceback, which refers to rollbench's actor handles.
    with pytest.raises(bench.BadInput, match=refusal) as held:
        bench.sweep("CartPole-v1", **options, **SWEEP)
    assert_ray_is_as_it_was()

print("Ray is still the script's")
