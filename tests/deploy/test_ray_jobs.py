"""Tests `ray job submit -- rollbench sweep` on a head with no CPUs, whose workers join later."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from benchmarks.chaos_faults import matching
from rollbench.bench import load
from rollbench.results import checkpoints
from tests.deploy import shipped_env
from tests.deploy.hosts import Host, Job, private_network, until
from tests.deploy.quiet import assert_ray_is_quiet, quiet_variables

pytestmark = [pytest.mark.hosts, pytest.mark.timeout(1800)]

RAY, ROLLBENCH = Path(sys.prefix, "bin/ray"), Path(sys.prefix, "bin/rollbench")
STORE_BYTES = 100 * 2**20
SWEEP = "--envs-per-actor 2 --batch-size 128 --seconds 0.2 --repeats 1 --cluster-wait 600"

FAKE_HEAD_ID = "f" * 51 + "00000"
FAKE_AUTOSCALER = {
    "RAY_FAKE_CLUSTER": "1",
    "RAY_CLOUD_INSTANCE_ID": FAKE_HEAD_ID,
    "RAY_OVERRIDE_NODE_ID_FOR_TESTING": FAKE_HEAD_ID,
    "RAY_enable_autoscaler_v2": "1",
    "AUTOSCALER_UPDATE_INTERVAL_S": "1",
    "CUDA_VISIBLE_DEVICES": "99",  # so that the fake GPU is not a real one on any machine
}

# Prints each node's group, and the group that each job's actors ran in.
WHERE = """
import json
from ray.util.state import list_actors, list_nodes
groups = {node.node_id: node.labels.get("group", "head") for node in list_nodes()}
actors = [[a.job_id, a.class_name, groups.get(a.node_id)] for a in list_actors()]
print(json.dumps({"nodes": sorted(groups.values()), "actors": sorted(actors, key=str)}))
"""


def autoscaler_config(head: Host) -> dict:
    """Return a config for Ray's fake provider, which starts nodes as processes on this host.

    The GPU node declares a GPU but has none.
    """

    def group(name: str, most: int, **resources: int) -> dict:
        return {
            "resources": resources | {"object_store_memory": STORE_BYTES},
            "labels": {"group": name},
            "node_config": {},
            "min_workers": 0,
            "max_workers": most,
        }

    return {
        "cluster_name": "fake",
        # As "fake_multinode" it would read a file of defaults that Ray's wheel lacks.
        "provider": {
            "type": "external",
            "module": "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider",
            "gcs_address": f"{head.address}:6379",
            "launch_multiple": True,
            "use_node_id_as_ip": True,
            "disable_node_updaters": True,
            "disable_launch_config_check": True,
        },
        "head_node_type": "ray.head.default",
        "available_node_types": {
            "ray.head.default": {"resources": {}, "node_config": {}, "max_workers": 0},
            "cpu": group("cpu", 2, CPU=2),
            "gpu": group("gpu", 1, CPU=1, GPU=1),
        },
        "max_workers": 3,
        "idle_timeout_minutes": 60,
        "auth": {},
        "file_mounts": {},
        "cluster_synced_files": [],
        "initialization_commands": [],
        "setup_commands": [],
        "head_setup_commands": [],
        "worker_setup_commands": [],
        "head_start_ray_commands": [],
        "worker_start_ray_commands": [],
    }


def start_node(host: Host, options: str, variables: dict[str, str]) -> None:
    common = f"--node-ip-address {host.address} --object-store-memory {STORE_BYTES}"
    host.run(RAY, "start", *f"{common} {options}".split(), variables=variables)


def start_head(head: Host, options: str, variables: dict[str, str]) -> None:
    start_node(head, f"--head --num-cpus 0 --disable-usage-stats {options}", variables)
    assert_ray_is_quiet(head, home="/root")


def submit(head: Host, arguments: str, variables: dict[str, str]) -> Job:
    command = f"job submit {arguments} {SWEEP}".split()
    return head.start(RAY, *command, variables=variables, folder="/root")


def state(head: Host, variables: dict[str, str]) -> tuple[list[str], dict[str, set[str]]]:
    """Return each node's group, and the groups in which the latest job's roles ran."""
    found = json.loads(head.run(sys.executable, "-c", WHERE, variables=variables).splitlines()[-1])
    ours = [actor for actor in found["actors"] if actor[1].endswith("Actor")]
    roles: dict[str, set[str]] = {}
    for job, role, group in ours:
        if job == ours[-1][0]:
            roles.setdefault(role.removesuffix("Actor"), set()).add(group)
    return found["nodes"], roles


def test_a_job_takes_its_env_along_and_waits_for_a_worker_to_join():
    with private_network() as network:
        head, worker = network.add("head"), network.add("worker")
        variables = quiet_variables(head)
        start_head(head, "", variables)
        head.path("/root/project").mkdir()
        shutil.copy(shipped_env.__file__, head.path("/root/project"))

        sweep = "rollbench sweep shipped_env.py:Marking --actors 1 --no-baseline --out /root/out"
        job = submit(head, f"--working-dir project -- {sweep}", variables)
        saved = head.path("/root/out/result.json")
        until(lambda: saved.exists() or not job.running, "the sweep has begun")
        start_node(worker, f"--address {head.address}:6379 --num-cpus 2", variables)
        job.finish()

        [point] = load(saved).points
        assert point.status == "ok" and point.samples_per_second.median > 0
        assert point.hosts == {role: [worker.address] for role in ("actors", "learner", "replay")}


def test_a_host_with_a_gpu_serves_its_own_actors_and_one_without_uses_the_learners():
    """The GPUs are only declared to Ray, so the servers compute on CPUs."""
    with private_network() as network:
        head, card, plain = (network.add(name) for name in ("head", "card", "plain"))
        variables = quiet_variables(head) | {"CUDA_VISIBLE_DEVICES": "99"}
        start_node(head, "--head --num-cpus 1 --num-gpus 1 --disable-usage-stats", variables)
        start_node(card, f"--address {head.address}:6379 --num-cpus 1 --num-gpus 1", variables)
        start_node(plain, f"--address {head.address}:6379 --num-cpus 1", variables)
        shutil.copy(shipped_env.__file__, head.path("/root"))

        options = f"{SWEEP} --seconds 6 --address auto --inference central --actors 2 --no-baseline"
        command = ["sweep", "shipped_env.py:Marking", "--out=out", *options.split()]
        sweep = head.start(ROLLBENCH, *command, variables=variables, folder="/root")
        stepping = card.path(shipped_env.STEPPING)
        until(lambda: stepping.exists() or not sweep.running, "the second GPU's actor steps")
        [server] = matching([card], "InferenceActor")
        server.kill()
        sweep.finish()

        result = load(head.path("/root/out"))
        [point] = result.points
        assert (point.status, point.restarts) == ("degraded", 1)
        assert point.ledger.balanced and point.ledger.used and not point.ledger.lost
        # The repeat with the outage was redone, even if the other host's actor finished it.
        assert "inference" in " ".join(w for w in result.warnings if "was redone" in w)
        assert point.hosts["actors"] == [card.address, plain.address]
        assert point.hosts["inference"] == [head.address, card.address]
        # Shared memory cannot cross test hosts, so this actor can only have used the stream.
        assert set(plain.path(shipped_env.TORCH).read_text().split()) == {"False"}


def test_training_goes_on_when_a_host_with_a_shard_is_cut_off():
    with private_network() as network:
        head, near, far = (network.add(name) for name in ("head", "near", "far"))
        variables = quiet_variables(head)
        start_node(head, "--head --num-cpus 1 --disable-usage-stats", variables)
        start_node(near, f"--address {head.address}:6379 --num-cpus 2", variables)
        start_node(far, f"--address {head.address}:6379 --num-cpus 2", variables)

        # The weights are large enough to go through Ray's object store.
        options = (
            "Pendulum-v1 --algo sac --actors 1 --envs-per-actor 2 --hidden 520,520 --batch-size 8 "
            "--steps-per-update 2 --samples-per-insert 1 --prefill 200 --max-steps 6000 "
            "--eval-episodes 2 --eval-every 1M --replay-shards 2 --checkpoint-seconds 1 "
            "--save-replay --step-timeout 4 --address auto --out out"
        )
        command = [ROLLBENCH, "train", *options.split()]
        training = head.start(*command, variables=variables, folder="/root")
        saved = head.path("/root/out/checkpoint.npz")
        until(lambda: saved.exists() or not training.running, "training has begun")
        assert training.running, training.output
        assert [len(matching([host], "ShardActor")) for host in (near, far)] == [1, 1]
        # Ray chooses the actor's host. The other host holds nothing but a shard.
        [alone] = [host for host in (near, far) if not matching([host], "CollectorActor")]
        network.cut_off(alone)
        training.finish()

        result = load(head.path("/root/out"))
        ledger, faults = result.training.ledger, result.training.faults
        assert {fault.role for fault in faults} == {"shards"} and not result.restarts
        assert ledger.balanced and 100 <= ledger.erased < ledger.used / 2
        assert result.samples >= 6000
        # The table of the last checkpoint holds what the other shard had, and all that came later.
        rows = len(checkpoints.load(head.path("/root/out")).table["rows"])
        assert rows == pytest.approx(ledger.used - ledger.erased, abs=100)


def test_the_autoscaler_starts_the_nodes_that_a_job_needs_from_none():
    """The jobs omit --working-dir, since the fake nodes would delete each other's copy of it."""
    with private_network() as network:
        head = network.add("head")
        variables = quiet_variables(head)
        head.path("/root/cluster.json").write_text(json.dumps(autoscaler_config(head)))
        start_head(head, "--autoscaling-config /root/cluster.json", variables | FAKE_AUTOSCALER)
        assert state(head, variables) == (["head"], {})

        sweep = "-- rollbench sweep CartPole-v1"
        submit(head, f"{sweep} --actors 2 --out /root/out", variables).finish()
        result = load(head.path("/root/out"))
        assert [point.status for point in result.points + result.baselines] == ["ok", "ok"]
        nodes, roles = state(head, variables)
        assert nodes == ["cpu", "cpu", "head"]
        assert roles == {role: {"cpu"} for role in ("Collector", "Learner", "Replay", "Baseline")}

        # The learner gets as far as its new node, where torch finds that the GPU is not real.
        job = submit(head, f"{sweep} --actors 1 --no-baseline --device cuda", variables)
        assert not job.succeeds()
        assert "--device cuda needs an NVIDIA GPU, but torch" in job.output
        nodes, roles = state(head, variables)
        assert nodes == ["cpu", "cpu", "gpu", "head"]
        assert roles == {"Collector": {"cpu"}, "Learner": {"gpu"}, "Replay": {"gpu"}}

        # Now that the node is there, --device auto chooses it.
        submit(head, f"{sweep} --actors 1", variables).finish()
        assert state(head, variables)[1] == roles | {"Baseline": {"gpu"}}
