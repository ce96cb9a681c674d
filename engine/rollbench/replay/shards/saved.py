"""Converts between the saved replay of one table and those of several shards.

A checkpoint always holds one table's form, so a run can resume with any number of shards.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from rollbench.core.data.rollout import Ints
from rollbench.core.data.spaces import Array

State = Mapping[str, Array]


def part(state: State, shard: int, shards: int) -> dict[str, Array]:
    """Return one shard's part of a saved table. The rows are dealt out in turn, oldest first."""
    return _selected(state, _oldest_first(state)[shard::shards])


def merged(states: Sequence[State], capacity: int) -> dict[str, Array] | None:
    """Join shards' saved tables into one of at most `capacity` rows. Return None if it is empty.

    Rollouts go to the shards in turn, so rows that have equally many newer rows in their shards are
    about equally old.
    """
    states = [state for state in states if len(state["rows"])]
    if not states:
        return None
    whole = {name: np.concatenate([s[name] for s in states]) for name in ("rows", "priorities")}
    whole["highest"] = np.max([state["highest"] for state in states])
    if "frames" in states[0]:
        bytes_before = np.cumsum([0, *(len(state["frames"]) for state in states)])
        frames_before = np.cumsum([0, *(len(state["frame_ends"]) for state in states)])
        whole["frames"] = np.concatenate([state["frames"] for state in states])
        whole["frame_ends"] = np.concatenate(
            [state["frame_ends"] + bytes_before[i] for i, state in enumerate(states)]
        )
        whole["frame_numbers"] = np.concatenate(
            [state["frame_numbers"] + frames_before[i] for i, state in enumerate(states)], axis=1
        )
    recency = [np.argsort(_oldest_first(state)) - len(state["rows"]) for state in states]
    return _selected(whole, np.argsort(np.concatenate(recency), kind="stable")[-capacity:])


def _oldest_first(state: State) -> Ints:
    """Return a ring buffer's slots in the order in which their rows were written."""
    held = len(state["rows"])
    return np.roll(np.arange(held), -int(state["written"]))


def _selected(state: State, slots: Ints) -> dict[str, Array]:
    """Return the saved form of a table into which only these rows were written, in this order."""
    selected = {
        "rows": state["rows"][slots],
        "priorities": state["priorities"][slots],
        "written": np.array(len(slots)),
        "highest": np.array(state["highest"]),
    }
    if "frames" in state:
        numbers = state["frame_numbers"][:, slots]
        needed, renumbered = np.unique(numbers, return_inverse=True)
        ends = state["frame_ends"]
        starts = np.append(0, ends[:-1])
        pieces = [state["frames"][starts[number] : ends[number]] for number in needed]
        selected["frames"] = np.concatenate([np.empty(0, np.uint8), *pieces])
        selected["frame_ends"] = np.cumsum((ends - starts)[needed])
        selected["frame_numbers"] = renumbered.reshape(numbers.shape)
    return selected
