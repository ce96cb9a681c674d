"""A local Ray cluster stays private and leaves no trace in a script that uses Ray itself."""

import os
import re
import subprocess
import sys

import pytest
from uv import find_uv_bin

from rollbench.core.process.keeping import start_keeper
from rollbench.runtime.on_ray import reaper
from rollbench.runtime.on_ray.remains import RAY_FOLDER
from tests import needs

# The script starts two clusters, the second from another thread, after it has imported Ray.
SCRIPT = """
import os, signal, sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import ray

from rollbench.runtime.on_ray.connection import embedded_ray

def run():
    with embedded_ray(1, 0) as restored:
        assert restored["HOME"] == os.environ["HOME"] == before["HOME"]
        assert ray.get_runtime_context().runtime_env == {}
        assert ray.cluster_resources()["object_store_memory"] > 150 * 2**20
        token = ray.get(ray.remote(lambda: os.environ["RAY_AUTH_TOKEN"]).remote())
        return token, os.environ["RAY_TMPDIR"]

signals = []
signal.signal(signal.SIGTERM, lambda *_: signals.append("SIGTERM"))
before = dict(os.environ)
first = run()
signal.raise_signal(signal.SIGTERM)
assert signals == ["SIGTERM"]
with ThreadPoolExecutor() as pool:
    second = pool.submit(run).result()
assert len({first[0], second[0], before["RAY_AUTH_TOKEN"]}) == 3
assert not Path(first[1]).exists() and not Path(second[1]).exists()
assert not psutil.Process().children()
changed = {name for name, _ in os.environ.items() ^ before.items()}
assert changed <= {"PYTHONBREAKPOINT"}, changed  # every ray.init sets that one
"""


@pytest.mark.ray
@pytest.mark.slow
def test_a_script_that_imported_ray_first_stays_on_loopback_and_keeps_its_own_settings(tmp_path):
    """The script runs under `uv run`, with a default route that leads nowhere."""
    needs.root()
    strace, ip, unshare = map(needs.program, ("strace", "ip", "unshare"))
    (tmp_path / "script.py").write_text(SCRIPT)
    (home := tmp_path / "home").mkdir()
    (users_cluster := tmp_path / "ray/ray_current_cluster").parent.mkdir()
    users_cluster.write_text("127.0.0.1:6379")
    setup = f"""
        set -e
        {ip} link set lo up
        {ip} link add out type veth peer name void
        {ip} address add 192.0.2.1/24 dev out
        {ip} link set out up
        {ip} route add default dev out
        exec {strace} -f --seccomp-bpf -o calls -e trace=bind,connect,sendto,sendmmsg "$@"
    """
    environ = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
    environ |= {"HOME": str(home), "RAY_TMPDIR": str(tmp_path), "RAY_AUTH_TOKEN": "the users own"}
    under_uv = [find_uv_bin(), "run", "--offline", "--no-project", f"--python={sys.executable}"]
    command = [unshare, "--net", "bash", "-c", setup, "-", *under_uv, sys.executable, "script.py"]
    subprocess.run(command, check=True, cwd=tmp_path, env=environ)

    addresses = set(re.findall(r'(?:inet_addr\(|INET6, )"(.*?)"', (tmp_path / "calls").read_text()))
    assert "127.0.0.1" in addresses
    assert addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    assert users_cluster.read_text() == "127.0.0.1:6379"
    assert not (home / ".ray").exists()


def test_the_reaper_removes_only_its_own_cluster_once_its_input_closes(tmp_path):
    def server(folder):
        return subprocess.Popen(["sleep", "600"], env=os.environ | {RAY_FOLDER: str(folder)})

    (folder := tmp_path / "ours").mkdir()
    with server(folder) as ours, server(tmp_path / "theirs") as theirs:
        try:
            with start_keeper(reaper.__name__, folder):
                assert ours.poll() is None and folder.exists()
            assert (ours.poll(), theirs.poll()) == (-9, None)
            assert not folder.exists()
        finally:
            ours.kill()
            theirs.kill()
