"""Docker images built from Debian's packages, in place of images from a registry.

They are kept between runs, so that Docker's build cache stays valid. Remove them with `docker rmi`
to have them rebuilt.
"""

import ast
import shutil
import ssl
import subprocess
import sys
import tempfile
from pathlib import Path

from tests import needs

BASE = "rollbench-test-base"
PROMETHEUS = "rollbench-test-prometheus"

# What the tests rely on in the official image: its user, entry point and data folder, and wget.
_PROMETHEUS_DOCKERFILE = f"""
FROM {BASE}
COPY prometheus /bin/
RUN install -d -o nobody /prometheus
USER nobody
ENTRYPOINT ["/bin/prometheus"]
"""


def docker(*arguments: str | Path) -> str:
    done = subprocess.run([needs.program("docker"), *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def make() -> None:
    if subprocess.run([needs.program("docker"), "info"], capture_output=True).returncode:
        needs.missing("needs a running Docker engine")
    for image, maker in ((BASE, _make_base), (PROMETHEUS, _make_prometheus)):
        if not docker("images", "--quiet", image):
            with tempfile.TemporaryDirectory() as folder:
                maker(Path(folder))


def _make_base(folder: Path) -> None:
    needs.root()
    root, archive = folder / "root", folder / "root.tar"
    packages = ["--variant=minbase", "--include=python3,python3-venv,wget"]
    subprocess.run([needs.program("debootstrap"), *packages, "bookworm", root], check=True)
    _copy_pip_settings(root)
    subprocess.run(["tar", "-cf", archive, "-C", root, "--exclude=*.deb", "."], check=True)
    docker("import", "--change=ENV PATH=/usr/sbin:/usr/bin:/sbin:/bin", archive, BASE)


def _copy_pip_settings(root: Path) -> None:
    """Make pip in the image use this machine's package index and certificates."""
    listed = subprocess.check_output([sys.executable, "-m", "pip", "config", "list"], text=True)
    here: dict[str, str] = {}
    # Lines read section.name='value'. Environment variables come first, and take precedence.
    for line in listed.splitlines():
        name, value = line.partition(".")[2].split("=", 1)
        here.setdefault(name, ast.literal_eval(value))
    kept = {"index-url", "extra-index-url", "trusted-host", "proxy", "timeout", "default-timeout"}
    lines = [f"{name} = {' '.join(here[name].split())}" for name in kept & here.keys()]
    shutil.copy(here.get("cert") or ssl.get_default_verify_paths().cafile, root / "etc/pip.pem")
    (root / "etc/pip.conf").write_text("\n".join(["[global]", "cert = /etc/pip.pem", *lines]))


def _make_prometheus(folder: Path) -> None:
    shutil.copy(needs.program("prometheus"), folder)
    (folder / "Dockerfile").write_text(_PROMETHEUS_DOCKERFILE)
    docker("build", "--force-rm", "--network=none", "--tag", PROMETHEUS, folder)
