"""result.json survives a round trip and a failed write, and bad files are explained."""

import json
import math
import os
import stat
from dataclasses import replace
from pathlib import Path

import pytest

from rollbench.bench.harness.recording import Recording
from rollbench.core.errors import BadInput
from rollbench.results import store
from rollbench.results.common import FORMAT_VERSION
from tests import fakes


@pytest.mark.parametrize("result", [fakes.full_sweep(), fakes.train()], ids=["sweep", "train"])
def test_a_result_loads_from_its_file_or_its_folder(result, tmp_path):
    file = store.save(result, tmp_path / "new" / "run")
    assert file == tmp_path / "new" / "run" / "result.json"
    assert store.load(file) == store.load(str(file.parent)) == result


@pytest.mark.parametrize("failure", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_write_leaves_the_old_file_and_nothing_else(failure, tmp_path, monkeypatch):
    old = fakes.train()
    file = store.save(old, tmp_path)

    def fail(descriptor):
        raise failure

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(failure)):
        store.save(fakes.full_sweep(), tmp_path)
    assert store.load(file) == old
    assert list(tmp_path.iterdir()) == [file]


def test_odd_text_and_numbers_give_strict_json_that_loads(tmp_path):
    config = {"label": 'é\0"\udcff', "env_kwargs": {"\udcfe": -math.inf}}
    content = store.save(fakes.train(math.nan, config), tmp_path).read_text("ascii")
    document = json.loads(content, parse_constant=pytest.fail)
    assert document["config"]["label"] == 'é\0"\\udcff'
    assert document["config"]["env_kwargs"] == {"\\udcfe": "-Infinity"}
    assert math.isnan(store.load(tmp_path).evaluation.mean_return)


def test_saving_a_long_sweep_encodes_only_its_new_repeat(tmp_path, monkeypatch):
    result = store.load(Path(__file__).parents[1] / "release/1e8a926/sweep")
    repeats, recording = result.points[0].repeats, Recording(tmp_path)
    result.points[1].repeats.clear()
    strict, values = store._strict, []
    monkeypatch.setattr(store, "_strict", lambda value: values.append(value) or strict(value))

    def add(count):
        repeats.extend(replace(repeats[0], updates=len(repeats) + n) for n in range(count))
        values.clear()
        recording.save(result)
        return len(values)

    with recording.keeping(result):
        early, many, late = add(1), add(100), add(1)
    assert early == late < many
    assert (tmp_path / "result.json").read_text() == store.to_json(result)


def test_files_follow_the_umask(tmp_path):
    usual = os.umask(0o027)  # Under a private umask, a file that ignores it would pass too.
    try:
        file = store.write_text(tmp_path / "page", "x")
    finally:
        os.umask(usual)
    assert stat.S_IMODE(file.stat().st_mode) == 0o640


def test_links_and_pipes_are_written_through_not_replaced(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "target")
    store.write_text(tmp_path / "link", "text")
    assert (tmp_path / "target").read_text() == "text"

    os.mkfifo(tmp_path / "pipe")
    with os.fdopen(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)) as reader:
        store.write_text(tmp_path / "pipe", "text")
        assert reader.read() == "text"
    assert stat.S_ISFIFO((tmp_path / "pipe").stat().st_mode)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "no result at"),
        (b"", "cut short"),
        (b'{"format_version": 1, "kind": "sw', "cut short"),
        (b"\x89PNG\r\n", "not JSON"),
        (b"[" * 100_000, "not JSON"),
        (b"[1]", "not a rollbench result"),
        (b'{"points": []}', "not a rollbench result"),
        (b'{"format_version": %d}' % (FORMAT_VERSION + 1), "upgrade rollbench"),
        (b'{"format_version": 1, "kind": "macro"}', "its kind is 'macro'"),
        (b'{"format_version": 1, "kind": "sweep"}', "not a whole sweep result: 'started_at'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_and_explained(content, message, tmp_path):
    if content is not None:
        (tmp_path / "result.json").write_bytes(content)
    with pytest.raises(BadInput, match=message) as raised:
        store.load(tmp_path)
    assert str(tmp_path / "result.json") in str(raised.value)


def test_an_endless_file_is_refused(monkeypatch):
    monkeypatch.setattr(store, "LARGEST", 2**20)
    with pytest.raises(BadInput, match="over 1 MiB"):
        store.load("/dev/zero")
