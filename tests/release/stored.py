"""Tells whether what a release stored is all still there."""

import json
from pathlib import Path

import pytest

RELEASES = sorted(file.parent for file in Path(__file__).parent.glob("*/surface.json"))
assert RELEASES, "no frozen release was found"


def for_releases_with(names):
    """Runs a test once for each of these runs in each release that has stored it."""
    pairs = [(folder, name) for folder in RELEASES for name in names if (folder / name).exists()]
    assert {name for _, name in pairs} == set(names)
    ids = [f"{folder.name}-{name}" for folder, name in pairs]
    return pytest.mark.parametrize(("frozen", "name"), pairs, ids=ids)


def read(folder):
    return json.loads((folder / "result.json").read_text())


def losses(then, now, path=""):
    """The paths of the values in the JSON `then` that `now` lacks or has changed."""
    if isinstance(then, dict) and isinstance(now, dict):
        lost = [f"{path}.{key}" for key in then if key not in now]
        pairs = {key: (then[key], now[key]) for key in then if key in now}
    elif isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        lost, pairs = [], dict(enumerate(zip(then, now, strict=True)))
    else:
        return [] if then == now else [path]
    return lost + [each for key, pair in pairs.items() for each in losses(*pair, f"{path}.{key}")]
