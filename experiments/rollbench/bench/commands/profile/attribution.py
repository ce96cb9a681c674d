"""Ranks the functions in a profile, charging each second to code that someone could change.

cProfile's own ranking leads with `time.sleep` or a NumPy routine, and hides who called it. Here a
library's time goes to the nearest function of the user's above it, and elsewhere a built-in's goes
to its caller. cProfile keeps only pairs of caller and callee, so further up than one call, time is
shared among callers in proportion, as gprof does.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping

from rollbench.results.profile import Function

Key = tuple[str, int, str]  # file, line, name
Edge = tuple[int, int, float, float]  # calls, primitive calls, own seconds, total seconds
Entry = tuple[int, int, float, float, Mapping[Key, Edge]]  # with the calls the other way round

_BUILT_IN = "~"


def rank(stats: Mapping[Key, Entry], is_yours: Callable[[str], bool]) -> list[Function]:
    """Costliest first. Their `own_seconds` add up to the profile's."""
    files = {file for file, _, _ in stats if is_yours(file)}
    owners = _Owners(stats, files)
    charges: dict[Key, dict[Key, float]] = defaultdict(lambda: defaultdict(float))  # payer, spender
    for key, (_, _, own, _, callers) in stats.items():
        for caller, (_, _, seconds, _) in () if key[0] in files else callers.items():
            for owner, share in owners.of(caller).items():
                charges[owner][key] += seconds * share
                own -= seconds * share
            if key[0] == _BUILT_IN and caller[0] != _BUILT_IN and caller in stats:
                rest = seconds * (1 - sum(owners.of(caller).values()))
                charges[caller][key] += rest
                own -= rest
        charges[key][key] += max(own, 0.0)
    functions = [_function(key, stats[key], spent, files) for key, spent in charges.items()]
    return sorted(functions, key=lambda function: -function.own_seconds)


class _Owners:
    def __init__(self, stats: Mapping[Key, Entry], files: set[str]) -> None:
        self._stats = stats
        self._known = {key: {key: 1.0} for key in stats if key[0] in files}
        self._visiting: set[Key] = set()

    def of(self, key: Key) -> dict[Key, float]:
        """The shares of a function's time that were spent under each function of the user's."""
        if key in self._known or key not in self._stats:
            return self._known.get(key, {})
        self._visiting.add(key)
        # A recursive call says nothing about who began it.
        callers = {c: edge[3] for c, edge in self._stats[key][4].items() if c not in self._visiting}
        total = sum(callers.values())
        shares: dict[Key, float] = defaultdict(float)
        for caller, seconds in callers.items() if total else ():
            for owner, share in self.of(caller).items():
                shares[owner] += share * seconds / total
        self._visiting.remove(key)
        if callers or not self._stats[key][4]:  # otherwise only the cycle was seen
            self._known[key] = shares
        return shares


def _function(key: Key, entry: Entry, spent: dict[Key, float], files: set[str]) -> Function:
    own, heaviest = sum(spent.values()), max(spent, key=spent.__getitem__)
    return Function(
        name=_name(key),
        file="" if key[0] == _BUILT_IN else key[0],
        line=key[1],
        yours=key[0] in files,
        calls=entry[1],
        own_seconds=own,
        total_seconds=entry[3],
        mostly_in=_name(heaviest) if heaviest != key and spent[heaviest] > own / 2 else None,
    )


def _name(key: Key) -> str:
    """`<built-in method time.sleep>` as `time.sleep`, and likewise for methods."""
    name = re.sub(r"<method '(.+)' of '(.+)' objects>", r"\2.\1", key[2])
    name = re.sub(r"<(?:built-in method|function) (\S+)(?: .+)?>", r"\1", name)
    return ".".join(name.split(".")[-2:])
