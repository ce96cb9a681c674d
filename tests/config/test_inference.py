"""`--inference auto` takes the faster way, given made-up timings of the network."""

import pytest

from rollbench.config import inference
from rollbench.config.settings import Settings

SMALL, WIDE, TOWER = (2e-5, 1e-6), (1e-3, 1e-4), (2e-3, 1e-3)  # seconds a call, and a row


@pytest.mark.parametrize(
    ("cost", "rows", "options", "where", "expected"),
    [
        (SMALL, 8, {"actors": 32}, {"gpu": True}, "actor"),
        (WIDE, 1, {"actors": 16}, {}, "central"),  # one call reads the weights for all 16
        (WIDE, 1, {"actors": 16}, {"cores": 32}, "actor"),  # each actor has a core
        (TOWER, 256, {"actors": 2}, {}, "actor"),  # its batches are large already
        (TOWER, 256, {"actors": 1, "inference_threads": 8}, {"cores": 16}, "central"),
        (TOWER, 256, {"actors": 2}, {"gpu": True}, "central"),
        (TOWER, 256, {"actors": 2}, {"gpu": True, "usable": False}, "actor"),
        (WIDE, 1, {"actors": 16}, {"attached": True}, "actor"),
        (WIDE, 1, {"actors": 16}, {"attached": True, "gpu": True}, "central"),
        (TOWER, 256, {"backend": "serial"}, {"gpu": True}, "actor"),
        (SMALL, 8, {"inference": "central"}, {}, "central"),
    ],
)
def test_the_choice(cost, rows, options, where, expected, monkeypatch):
    fixed, per_row = cost
    monkeypatch.setattr(
        inference, "_seconds", lambda spec, rows, threads: fixed + per_row * rows / (threads or 1)
    )
    settings = Settings.parse({"env": "E", **options})
    where = {"cores": 2, "gpu": False, "attached": False, "usable": True} | where
    usable = where.pop("usable")
    monkeypatch.setattr(inference, "_torch_finds_gpu", lambda: usable)
    assert inference.choose_inference(settings, None, rows, **where) == expected


@pytest.mark.parametrize(
    ("actors", "cores", "threads"), [(16, 2, 1), (1, 16, 12), (14, 16, 4), (2, 64, 16)]
)
def test_the_server_gets_the_cores_that_are_left(actors, cores, threads):
    settings = Settings.parse({"env": "E", "actors": actors})
    assert inference.inference_threads(settings, cores, learner_threads=4) == threads
