"""Install the peers into a virtual environment of their own, and run their scripts in it."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

SCRIPTS = Path(__file__).resolve().parent
REQUIREMENTS = SCRIPTS / "requirements.txt"
VENV = SCRIPTS.parents[1] / ".venv-peers"

_LOCAL_RAY = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    # Despite its name, this variable also keeps Ray on the loopback interface on Linux.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
}
# These would give a peer our packages, a user's cluster, or a start-up without cached bytecode.
_NOT_INHERITED = ("PYTHONPATH", "PYTHONHOME", "PYTHONSAFEPATH", "PYTHONDONTWRITEBYTECODE", "RAY_")
# Ray puts its sockets about 85 characters below the temporary folder, and Linux allows 107.
_LONGEST_TEMP_ROOT = 20


class PeerError(RuntimeError):
    """A peer could not be installed, failed, or ran out of time."""


def ensure(peer: str | None = None) -> Path:
    """Return the peers' Python, after installing them if requirements.txt has changed.

    A `peer` that conflicts with the others has its own environment, from requirements-PEER.txt.
    """
    suffix = f"-{peer}" if peer else ""
    venv = VENV.with_name(VENV.name + suffix)
    requirements = REQUIREMENTS.with_stem(REQUIREMENTS.stem + suffix)
    python = venv / "bin" / "python"
    installed = venv / "installed-requirements.txt"
    wanted = requirements.read_text()
    if python.exists() and installed.exists() and installed.read_text() == wanted:
        return python
    print(f"Installing the peers into {venv}", file=sys.stderr)
    installed.unlink(missing_ok=True)
    if not (python.exists() and (venv / "bin" / "pip").exists()):
        _install(sys.executable, "-m", "venv", "--clear", venv)
    # Alone and first, so that the resolver never fetches another torch, at gigabytes each.
    torch = next(line for line in wanted.splitlines() if line.startswith("torch=="))
    _install(python, "-m", "pip", "install", torch)
    _install(python, "-m", "pip", "install", "-r", requirements)
    installed.write_text(wanted)
    return python


def run(script: str, *args: str, timeout: float = 900.0) -> dict[str, Any]:
    """Run a script of this folder, such as "sb3_ppo.py", and return the JSON on its last line.

    The script's temporary files and processes are removed, even if it fails.
    """
    peer = "sample-factory" if script.startswith("sample_factory") else None
    command = [str(ensure(peer)), str(SCRIPTS / script), *args]
    name = " ".join([script, *args])
    with quiet() as variables:
        home = Path(variables["HOME"])
        status = _execute(command, variables, timeout)
        stdout = (home / "stdout").read_text(errors="replace").strip()
        stderr = (home / "stderr").read_text(errors="replace").strip()
    if status is None:
        raise PeerError(f"{name} did not finish within {timeout:g} s:\n{stderr}")
    if status:
        raise PeerError(f"{name} exited with status {status}:\n{stderr}")
    with contextlib.suppress(json.JSONDecodeError):
        if isinstance(result := json.loads(stdout.rpartition("\n")[2]), dict):
            return result
    raise PeerError(f"{name} did not end its output with a JSON object:\n{stdout}\n{stderr}")


@contextlib.contextmanager
def quiet() -> Iterator[dict[str, str]]:
    """Return environment variables that stop a peer's Ray from contacting outside hosts.

    The peer gets a home folder of its own.
    """
    root = None if len(tempfile.gettempdir()) <= _LONGEST_TEMP_ROOT else "/tmp"
    with tempfile.TemporaryDirectory(prefix="", dir=root, ignore_cleanup_errors=True) as home:
        # Without this file in HOME, Ray asks cloud metadata addresses, even with usage stats off.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}\n")
        yield inherited() | _LOCAL_RAY | dict.fromkeys(("HOME", "TMPDIR", "RAY_TMPDIR"), home)


def _install(*command: str | Path) -> None:
    done = subprocess.run(command, env=inherited(), capture_output=True, text=True)
    if done.returncode:
        raise PeerError(f"{' '.join(map(str, command))} failed:\n{done.stderr or done.stdout}")


def inherited() -> dict[str, str]:
    return {key: value for key, value in os.environ.items() if not key.startswith(_NOT_INHERITED)}


def _execute(command: list[str], variables: dict[str, str], timeout: float) -> int | None:
    """Run a command and return its exit status, or None if it timed out.

    The output is written to files in the command's home folder.
    """
    home = Path(variables["HOME"])
    # Output goes to files, because a Ray agent that outlives the script would keep a pipe open.
    with (home / "stdout").open("w") as stdout, (home / "stderr").open("w") as stderr:
        process = subprocess.Popen(
            command,
            cwd=home,
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,
        )
    try:
        return process.wait(timeout)
    except subprocess.TimeoutExpired:
        return None
    finally:
        # Whatever the peer left running would take cores from the next measurement.
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
