"""Tells whether what a release stored is all still there."""

import json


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
