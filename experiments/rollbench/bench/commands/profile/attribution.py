"""Ranks the functions in a profile, charging each second to code that the user could change.

cProfile's own ranking starts with `time.sleep` or a NumPy routine, and hides who called it. Here,
time spent in a library is charged to the nearest user function up the call stack. If there is none,
a built-in's time is charged to its direct caller. cProfile records only pairs of caller and callee,
so time is divided among more distant callers in proportion, as gprof does.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping

from rollbench.results.profile import Function

FunctionKey = tuple[str, int, str]  # file, line, name
CallEdge = tuple[int, int, float, float]  # calls, primitive calls, own seconds, total seconds
# A pstats entry is like an edge, but lists primitive calls first and ends with the callers.
Entry = tuple[int, int, float, float, Mapping[FunctionKey, CallEdge]]

_BUILT_IN = "~"


def rank(stats: Mapping[FunctionKey, Entry], is_yours: Callable[[str], bool]) -> list[Function]:
    """List a profile's functions, the most expensive first.

    The `own_seconds` of all the functions add up to the profile's total time.
    """
    files = {file for file, _, _ in stats if is_yours(file)}
    owners = _UserCallers(stats, files)
    # `charges[a][b]` is the time that was spent in function b and is charged to function a.
    charges: dict[FunctionKey, dict[FunctionKey, float]] = defaultdict(lambda: defaultdict(float))
    for key, (_, _, own, _, callers) in stats.items():
        for caller, (_, _, seconds, _) in () if key[0] in files else callers.items():
            for owner, share in owners.of(caller).items():
                charges[owner][key] += seconds * share
                own -= seconds * share
            if key[0] == _BUILT_IN and caller[0] != _BUILT_IN and caller in stats:
                unowned = seconds * (1 - sum(owners.of(caller).values()))
                charges[caller][key] += unowned
                own -= unowned
        charges[key][key] += max(own, 0.0)
    functions = [_function(key, stats[key], spent, files) for key, spent in charges.items()]
    return sorted(functions, key=lambda function: -function.own_seconds)


class _UserCallers:
    """Finds the user's functions that called a given function, directly or indirectly."""

    def __init__(self, stats: Mapping[FunctionKey, Entry], files: set[str]) -> None:
        self._stats = stats
        self._known = {key: {key: 1.0} for key in stats if key[0] in files}
        self._visiting: set[FunctionKey] = set()

    def of(self, key: FunctionKey) -> dict[FunctionKey, float]:
        """Map each user function to the share of this function's time that was spent beneath it."""
        if key in self._known or key not in self._stats:
            return self._known.get(key, {})
        self._visiting.add(key)
        # Skip recursive calls, which do not show who started the recursion.
        callers = {c: edge[3] for c, edge in self._stats[key][4].items() if c not in self._visiting}
        total = sum(callers.values())
        shares: dict[FunctionKey, float] = defaultdict(float)
        for caller, seconds in callers.items() if total else ():
            for owner, share in self.of(caller).items():
                shares[owner] += share * seconds / total
        self._visiting.remove(key)
        if callers or not self._stats[key][4]:  # do not cache if every caller was skipped
            self._known[key] = shares
        return shares


def _function(
    key: FunctionKey, entry: Entry, spent: dict[FunctionKey, float], files: set[str]
) -> Function:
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


def _name(key: FunctionKey) -> str:
    """Shorten a cProfile name: `<built-in method time.sleep>` becomes `time.sleep`."""
    name = re.sub(r"<method '(.+)' of '(.+)' objects>", r"\2.\1", key[2])
    name = re.sub(r"<(?:built-in method|function) (\S+)(?: .+)?>", r"\1", name)
    return ".".join(name.split(".")[-2:])
