"""Tests the real service on a file system that fills up and is then cleared."""

import json
import subprocess
from contextlib import suppress

import pytest

from rollbench.core.errors import RunFailed
from rollbench.v1 import runs_pb2 as pb
from tests import needs
from tests.server.services import ended, served, tiny, until

pytestmark = pytest.mark.slow


@pytest.fixture
def disk(tmp_path):
    needs.root()
    (folder := tmp_path / "data").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", folder], check=True)
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


def test_a_full_disk_refuses_writes_answers_reads_and_loses_no_run(disk, tmp_path):
    with served(tmp_path) as service:
        client = service.client
        run = client.submit(tiny(repeats=12))
        until(lambda: any(each.samples_per_second.repeats for each in client.get(run.id).points))

        def filled():
            """Fill the disk. This is repeated, because each save frees the previous result."""
            with suppress(OSError), (disk / "filler").open("ab", buffering=0) as filler:
                while True:
                    filler.write(bytes(4096))
            return "Waiting to retry" in service.log.read_text()

        until(filled)
        with pytest.raises(RunFailed, match=r"disk is full \(RESOURCE_EXHAUSTED\)"):
            client.submit(tiny())
        assert [each.id for each in client.runs()] == [run.id] and client.serving()
        before = json.loads(client.fetch(run.id))["points"][0]["repeats"]
        assert 0 < len(before) < 12

        (disk / "filler").unlink()
        run = ended(client, run.id)
        after = json.loads(client.fetch(run.id))["points"][0]["repeats"]
        assert (run.state, run.starts) == (pb.RUN_STATE_COMPLETE, 2)
        assert len(after) == 12 and after[: len(before)] == before
        assert client.submit(tiny()).id > run.id
