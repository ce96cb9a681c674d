"""Reads the score that a wrapper such as `RecordEpisodeStatistics` puts in `info["episode"]`.

That score is the game's true score. Outer wrappers may clip the rewards or end an episode at each
lost life, so the return that the learner sees can be very different.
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
    length: float  # the steps that the recording wrapper counted; infinite if it reports none


def has_recorder(env: Any) -> bool:
    """Return whether the env has one of the common wrappers that record each episode's score."""
    return any(type(layer).__name__ in _RECORDERS for layer in layers(env))


def game_score(info: Any) -> GameScore | None:
    """Return the recorded score in the `info` of an episode's last step, or None if it has none."""
    record = info.get(KEY) if hasattr(info, "get") else None
    if record is None or not isinstance(record, Mapping) or "r" not in record:
        return None
    return GameScore(np.asarray(record["r"]).item(), np.asarray(record.get("l", math.inf)).item())


def game_score_in_batch(info: Any, index: int) -> GameScore | None:
    """Return the recorded score of copy `index` from a vector env's `info`, or None.

    Call this for the step in which that copy's episode ended.
    """
    if not isinstance(info, Mapping):
        return None
    final = info.get("final_info", {})
    if not isinstance(final, Mapping):  # it is a sequence, with an info for each copy
        return game_score(final[index]) or _merged_score(info, index)
    return _merged_score(final, index) or _merged_score(info, index)


def _merged_score(info: Mapping[str, Any], index: int) -> GameScore | None:
    """Return one copy's score from an `info` in which Gymnasium has merged all copies' values.

    The boolean array `info["_episode"]` says which copies have a score.
    """
    record, present = info.get(KEY), info.get(f"_{KEY}")
    if not isinstance(record, Mapping) or np.ndim(record.get("r", 0)) == 0:
        return None
    if present is not None and not present[index]:
        return None
    return game_score({KEY: {name: record[name][index] for name in "rl" if name in record}})
