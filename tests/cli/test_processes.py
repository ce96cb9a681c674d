"""Whole sweeps on Ray, as a user starts and stops them."""

import os
import re
import signal
import subprocess
import sys
import time

import psutil
import pytest
from uv import find_uv_bin

from rollbench.bench import load
from tests import needs
from tests.envs import named, witnessed

pytestmark = [pytest.mark.ray, pytest.mark.slow]

SWEEP = [sys.executable, "-m", "rollbench.cli", "sweep", "--batch-size=64", "--envs-per-actor=2"]


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def alive(processes):
    def running(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return list(filter(running, processes))


@pytest.fixture
def sweeping(tmp_path):
    """Start a sweep whose envs have child processes. Return it, its descendants and its folder."""
    family = []

    def start(name):
        (folder := tmp_path / name).mkdir()
        kwargs = f'--env-kwargs={{"folder": "{folder}", "child": true, "sleep": 0.002}}'
        options = ["--actors=1", "--no-baseline", "--seconds=1", "--repeats=99", f"--out={folder}"]
        command = [*SWEEP, named("Witness"), kwargs, *options]
        # Use the test's temporary folder, since a killed run cannot remove its own.
        environ = os.environ | {"TMPDIR": str(tmp_path)}
        # A shell's background job ignores SIGINT, and so would its children. Exec resets a handler.
        inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            process = psutil.Popen(command, start_new_session=True, env=environ)
        finally:
            signal.signal(signal.SIGINT, inherited)
        family.append(process)
        # Two envs of the first look, the survey's, and two for each of two repeats.
        until(lambda: len(witnessed(folder)) >= 7)
        family.extend(members := process.children(recursive=True))
        return process, members, folder

    yield start
    for process in alive(family):
        process.kill()


def test_ctrl_c_and_sigterm_stop_their_own_run_cleanly_and_touch_no_other(sweeping):
    first, second = sweeping("first"), sweeping("second")
    for (process, members, folder), stop in (
        (first, lambda pid: os.killpg(pid, signal.SIGINT)),
        (second, lambda pid: os.kill(pid, signal.SIGTERM)),
    ):
        assert process.poll() is None and alive(members)
        stop(process.pid)
        assert process.wait(60) == 130
        until(lambda members=members: not alive(members), 20)
        children = [each["child"] for each in witnessed(folder)]
        assert not alive(psutil.Process(pid) for pid in children if psutil.pid_exists(pid))
        result = load(folder)
        assert (result.status, result.points[0].status) == ("interrupted", "ok")


@pytest.mark.parametrize("moment", ["Ray starts", "the warm-up"])
def test_sigterm_before_the_first_window_is_like_any_other(moment, tmp_path):
    kwargs = f'--env-kwargs={{"folder": "{tmp_path}", "sleep": 0.01}}'
    options = ["--actors=1", "--no-baseline", "--seconds=0.1", "--batch-size=4096", "--trace"]
    command = [*SWEEP, named("Witness"), kwargs, *options, f"--out={tmp_path}/out"]
    with psutil.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        if moment == "Ray starts":
            until(lambda: "raylet" in (each.name() for each in alive(process.children())))
        else:  # two envs of the first look, the survey's, and then the first repeat's two
            until(lambda: len(witnessed(tmp_path)) >= 5)
        for _ in range(5):  # `timeout` and init systems send more than one
            process.terminate()
            time.sleep(0.05 if moment == "the warm-up" else 0)
        printed = process.stderr.read()
    assert process.returncode == 130 and "SIGTERM received" not in printed
    result = load(tmp_path / "out")
    assert result.status == "interrupted"
    if moment == "the warm-up":
        assert "actor 0" in result.timeline.tracks and (tmp_path / "out/trace.json").exists()


def test_after_sigkill_the_repeats_are_on_disk_the_workers_go_and_resume_finishes(sweeping):
    process, members, folder = sweeping("killed")
    process.kill()
    until(lambda: not alive(members), 60)
    before = load(folder).points[0].repeats
    assert before
    resume = [*SWEEP, "--resume", f"--out={folder}", f"--repeats={len(before) + 1}"]
    subprocess.run(resume, check=True)
    assert load(folder).points[0].repeats[:-1] == before


def test_a_local_run_stays_on_loopback_even_in_awkward_surroundings(tmp_path):
    """With a default route into a dead end, a 64 MB /dev/shm, a long TMPDIR and uv run."""
    needs.root()
    strace, ip, unshare = map(needs.program, ("strace", "ip", "unshare"))
    (temp := tmp_path / ("long" * 30)).mkdir()
    script = f"""
        set -e
        {ip} link set lo up
        {ip} link add out type veth peer name void
        {ip} address add 192.0.2.1/24 dev out
        {ip} link set out up
        {ip} route add default dev out
        mount -t tmpfs -o size=64m tmpfs /dev/shm
        cd {tmp_path}
        exec {strace} -f --seccomp-bpf -o calls -e trace=bind,connect,sendto,sendmmsg "$@"
    """
    options = ["CartPole-v1", "--actors=2", "--repeats=1", "--seconds=0.2", f"--out={tmp_path}/out"]
    environ = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
    under_uv = [find_uv_bin(), "run", "--offline", "--no-project", f"--python={sys.executable}"]
    command = [unshare, "--net", "--mount", "bash", "-c", script, "-", *under_uv, *SWEEP, *options]
    subprocess.run(command, check=True, env=environ | {"TMPDIR": str(temp), "HOME": str(temp)})

    calls = [line for line in (tmp_path / "calls").read_text().splitlines() if "AF_INET" in line]
    addresses = {
        found for line in calls for found in re.findall(r'(?:addr\(|INET6, )"(.*?)"', line)
    }
    assert "127.0.0.1" in addresses
    assert addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    result = load(tmp_path / "out")
    assert result.points[0].status == result.baselines[0].status == "ok"
    assert result.baselines[0].sizing.backend == "serial"
    assert not list(temp.glob(".ray"))
