"""Reads the score that a wrapper such as `RecordEpisodeStatistics` leaves in `info["episode"]`.

That score is the game's own. Wrappers above it may clip the rewards, or end an episode at each
lost life, so the learner's return can be quite another number.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from rollbench.actors.envs.apis import layers

KEY = "episode"

_RECORDERS = {"RecordEpisodeStatistics", "Monitor", "VecMonitor", "_ScoredGames"}


class GameScore(NamedTuple):
    score: float
    length: float  # in the recorder's steps, or infinite if it gives none


def has_recorder(env: Any) -> bool:
    """Whether the env has one of the usual wrappers that record a score."""
    return any(type(layer).__name__ in _RECORDERS for layer in layers(env))


def game_score(info: Any) -> GameScore | None:
    """From the info of the step that ended one env's episode."""
    record = info.get(KEY) if hasattr(info, "get") else None
    if record is None or not isinstance(record, Mapping) or "r" not in record:
        return None
    return GameScore(np.asarray(record["r"]).item(), np.asarray(record.get("l", math.inf)).item())


def game_score_in_batch(info: Any, index: int) -> GameScore | None:
    """From the info of a vector env's step that ended this copy's episode."""
    if not isinstance(info, Mapping):
        return None
    final = info.get("final_info", {})
    if not isinstance(final, Mapping):  # it is a sequence, with an info for each copy
        return game_score(final[index]) or _merged_score(info, index)
    return _merged_score(final, index) or _merged_score(info, index)


def _merged_score(info: Mapping[str, Any], index: int) -> GameScore | None:
    """Gymnasium merges the copies' infos into arrays, and "_episode" says which have a value."""
    record, present = info.get(KEY), info.get(f"_{KEY}")
    if not isinstance(record, Mapping) or np.ndim(record.get("r", 0)) == 0:
        return None
    if present is not None and not present[index]:
        return None
    return game_score({KEY: {name: record[name][index] for name in "rl" if name in record}})
