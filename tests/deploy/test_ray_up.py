"""Tests `ray up`, sweeps and `ray down` with deploy/ray/local.yaml, over SSH between test hosts."""

import json
import shlex
import shutil
import site
import sys
from pathlib import Path

import pytest
import yaml

from rollbench.bench import load
from tests.deploy import shipped_env
from tests.deploy.hosts import INHERITED, REPOSITORY, Host, Job, private_network, until
from tests.deploy.quiet import assert_ray_is_quiet
from tests.needs import program

pytestmark = [pytest.mark.hosts, pytest.mark.timeout(1800)]

CLUSTER_FILE = "deploy/ray/local.yaml"
CHECKOUT = "/root/checkout"
TWO_NODES = """
import ray, time
ray.init("auto")
while sum(node["Alive"] for node in ray.nodes()) < 2:
    time.sleep(0.5)
"""


def prepare_node(node: Host, public_key: str) -> None:
    """Give a node an SSH server and rollbench's dependencies, which it cannot download."""
    node.run(sys.executable, "-m", "venv", "--without-pip", "/root/rollbench/venv")
    venv = node.path("/root/rollbench/venv")
    [packages] = venv.glob("lib/*/site-packages")
    for package in Path(site.getsitepackages()[0]).iterdir():
        if "rollbench" not in package.name:
            (packages / package.name).symlink_to(package)
    for name in ("pip", "ray"):
        _, _, script = Path(sys.prefix, "bin", name).read_text().partition("\nimport ")
        (venv / "bin" / name).write_text(f"#!/root/rollbench/venv/bin/python\nimport {script}")
        (venv / "bin" / name).chmod(0o755)

    node.path("/root/authorized_keys").write_text(public_key)
    node.path("/run/sshd").mkdir()
    node.run("usermod", "--password", "*", "root")  # sshd turns a locked account away
    node.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", "/root/host_key")
    variables = " ".join(f"{name}={value}" for name, value in INHERITED.items())
    node.path("/root/sshd_config").write_text(
        "HostKey /root/host_key\n"
        "AuthorizedKeysFile /root/authorized_keys\n"
        f"SetEnv PIP_NO_INDEX=1 PIP_DISABLE_PIP_VERSION_CHECK=1 {variables}\n"
    )
    node.run(program("sshd"), "-f", "/root/sshd_config")
    until(lambda: node.path("/run/sshd.pid").exists(), "sshd listens")


def prepare_laptop(laptop: Host, head: Host, worker: Host) -> str:
    """Follow the user's set-up steps in docs/clusters.md, and return the public SSH key."""
    checkout = laptop.path(CHECKOUT)
    shutil.copytree(REPOSITORY / "deploy/ray", checkout / "deploy/ray")
    shutil.copy(REPOSITORY / "constraints.txt", checkout)
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel"]
    laptop.run(*build, "--directory", f"{CHECKOUT}/dist", folder=REPOSITORY)

    config = yaml.safe_load((checkout / CLUSTER_FILE).read_text())
    config["provider"] |= {"head_ip": head.address, "worker_ips": [worker.address]}
    config["auth"]["ssh_user"] = "root"
    (checkout / CLUSTER_FILE).write_text(yaml.safe_dump(config))

    laptop.path("/root/.ssh").mkdir()
    laptop.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", "/root/.ssh/rollbench")
    return laptop.path("/root/.ssh/rollbench.pub").read_text()


def ray(laptop: Host, command: str, *arguments: str) -> Job:
    executable = Path(sys.prefix, "bin/ray")
    return laptop.start(executable, command, CLUSTER_FILE, *arguments, folder=CHECKOUT)


def bring_up(laptop: Host) -> None:
    """Run `ray up`, allowing for a busy machine on which Ray's agents miss their 15 s deadline."""
    for _ in range(3):
        up = ray(laptop, "up", "--yes")
        if up.succeeds() or "timed out during startup" not in up.output:
            break
    up.finish()
    ray(laptop, "exec", f"python -c {shlex.quote(TWO_NODES)}").finish()


def sweep(laptop: Host, out: str, options: str) -> Job:
    common = "--address auto --actors 2 --envs-per-actor 2 --batch-size 128 --no-baseline"
    command = f"rollbench sweep shipped_env.py:Marking {common} --out {out} {options}"
    return ray(laptop, "exec", command)


def fetched(laptop: Host, out: str) -> dict:
    ray(laptop, "rsync-down", f"~/{out}", ".").finish()
    return json.loads(laptop.path(f"{CHECKOUT}/{out}/result.json").read_text())


def has_a_repeat(result) -> bool:
    points = json.loads(result.read_text())["points"] if result.exists() else []
    return any(point["repeats"] for point in points)


def assert_each_host_has_an_inference_server(laptop: Host, head: Host, worker: Host) -> None:
    for file in (torch_seen := worker.path(shipped_env.TORCH), worker.path(shipped_env.STEPPING)):
        file.unlink(missing_ok=True)
    options = "--seconds 0.5 --repeats 1 --inference central --inference-threads 1"
    sweep(laptop, "central", options).finish()
    [point] = load(head.path("/root/central")).points
    assert point.status == "ok" and point.inference.batch_rows <= 2  # one actor's envs at most
    assert point.hosts["inference"] == point.hosts["actors"] == [head.address, worker.address]
    assert worker.path(shipped_env.STEPPING).exists()
    assert point.ledger.balanced and point.ledger.used
    assert set(torch_seen.read_text().split()) == {"False"}


def test_a_cluster_comes_up_sweeps_survives_losing_its_worker_and_goes_down():
    program("rsync")
    with private_network() as network:
        laptop, head, worker = (network.add(name) for name in ("laptop", "head", "worker"))
        public_key = prepare_laptop(laptop, head, worker)
        prepare_node(head, public_key)
        prepare_node(worker, public_key)

        bring_up(laptop)
        assert_ray_is_quiet(head, home="/root")

        ray(laptop, "rsync-up", shipped_env.__file__, "~/shipped_env.py").finish()
        ray(laptop, "rsync-up", str(REPOSITORY / "examples/a2c.py"), "~/a2c.py").finish()
        sweep(laptop, "whole", "--seconds 0.5 --repeats 2 --forecast 4 --algo a2c.py:A2C").finish()
        result = fetched(laptop, "whole")
        [point] = result["points"]
        assert min(result["link"].values()) > 0
        assert point["status"] == "ok"
        assert point["samples_per_second"]["median"] > 0
        assert set(point["hosts"]["actors"]) == {head.address, worker.address}
        assert point["hosts"]["learner"] == point["hosts"]["replay"] == [head.address]

        assert_each_host_has_an_inference_server(laptop, head, worker)

        # The repeat during which the worker is cut off contains a stall, and too few nodes remain
        # to redo it. The first repeat is kept.
        running = sweep(laptop, "cut", "--seconds 6 --repeats 3 --step-timeout 10")
        saved = head.path("/root/cut/result.json")
        until(lambda: has_a_repeat(saved) or not running.running, "the first repeat is saved")
        stepping = worker.path(shipped_env.STEPPING)
        stepping.unlink(missing_ok=True)
        until(lambda: stepping.exists() or not running.running, "the worker's actor steps")
        network.cut_off(worker)
        running.finish()
        [point] = fetched(laptop, "cut")["points"]
        assert point["status"] == "degraded"
        assert point["samples_per_second"]["median"] > 0
        ledger = point["ledger"]
        assert ledger["collected"] == sum(
            ledger[term] for term in ("used", "dropped", "lost", "pending")
        )

        assert head.processes("gcs_server")
        ray(laptop, "down", "--yes").finish()
        until(lambda: not head.processes("gcs_server") + head.processes("raylet"), "Ray stops")
