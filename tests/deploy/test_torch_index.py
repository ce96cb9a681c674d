"""The image takes torch from the index that ROLLBENCH_TORCH_INDEX names."""

import re
import secrets
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from zipfile import ZipFile

import pytest

from tests.deploy import compose, stand_ins
from tests.deploy.hosts import REPOSITORY
from tests.deploy.stand_ins import docker

pytestmark = [pytest.mark.compose, pytest.mark.timeout(900)]

[PINNED] = re.findall(r"^torch==(.*)", (REPOSITORY / "constraints.txt").read_text(), re.MULTILINE)


@pytest.fixture
def index(tmp_path):
    """Serve a package index with two empty torch wheels: the pinned CPU build, and a later one."""
    (tmp_path / "torch").mkdir()
    for version in (f"{PINNED}+cpu", "99.0+cpu"):
        files = {
            "METADATA": f"Metadata-Version: 2.1\nName: torch\nVersion: {version}\n",
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
            "RECORD": "",
        }
        with ZipFile(tmp_path / f"torch/torch-{version}-py3-none-any.whl", "w") as wheel:
            for name, text in files.items():
                wheel.writestr(f"torch-{version}.dist-info/{name}", text)
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_the_pinned_torch_comes_from_the_named_index_and_meets_the_constraints(index):
    stand_ins.make()
    services = compose.services(ROLLBENCH_TORCH_INDEX=index, ROLLBENCH_BASE=stand_ins.BASE)
    options = [f"--build-arg={k}={v}" for k, v in services["tokens"]["build"]["args"].items()]
    options += ["--force-rm", "--network=host", f"--file={REPOSITORY}/deploy/Dockerfile"]
    image = f"rollbench-test-{secrets.token_hex(4)}"
    docker("build", *options, "--target=torch", f"--tag={image}", REPOSITORY)
    try:
        again = [
            "pip",
            "install",
            "--no-index",
            "--constraint=/opt/source/constraints.txt",
            "torch",
        ]
        said = docker("run", "--rm", "--network=none", image, *again)
    finally:
        docker("rmi", image)
    assert re.search(rf"already satisfied: torch .*\({re.escape(PINNED)}\+cpu\)", said)
