"""The verdict of `ab`, from its pairs."""

import math
from itertools import groupby
from statistics import median

import numpy as np

from rollbench.analysis.compare.comparison import SIGNIFICANCE, CaseComparison, Comparison, judge
from rollbench.analysis.compare.differences import code_differences
from rollbench.analysis.compare.shifts import effort_phases, shifts
from rollbench.analysis.statistics import RatioTest, overall, sequential
from rollbench.results.ab import AbResult, Pair
from rollbench.results.figures import counted

_SECONDS_PER_PAUSE = 10
_MOST_LISTED = 8
_OUTLYING = 7.5  # median absolute deviations: five standard deviations of normal noise


def conclude(result: AbResult) -> None:
    """Fills in the rates and the verdict.

    A process can be slower than another with the same code for as long as it lives, which its pairs
    cannot show. So two launches must agree, and of three the odd one is set aside.
    """
    _set_aside_pauses(result)
    tests = {n: _test(pairs) for n, pairs in _by_launch(result).items()}
    if len(tests) > 2:
        middle = median(ratio for ratio, _ in tests.values())
        odd = max(tests, key=lambda n: abs(math.log(tests[n][0] / middle)))
        for pair in _by_launch(result)[odd]:
            pair.set_aside = True
    _judge(result)
    if launches_differ(result) or (result.change == "no change" and doubts(result)):
        result.change = "inconclusive"


def doubts(result: AbResult) -> list[str]:
    """Give the reasons why equal rates would not show that the change is harmless."""
    found = []
    if result.unexercised:
        places = [_place(name, lines) for name, lines in result.unexercised.items()]
        found.append(
            f"These changes were not seen to run in {counted(result.longest_launch, 'step')} of "
            f"each env, so their cost is unknown: {'; '.join(_first_few(places))}."
        )
    if result.unwatched:
        found.append(
            f"A child process ({', '.join(result.unwatched)}) was started with its own PYTHONPATH "
            "or with -I, -E or -S, so it may have run the same code on both sides. Pass "
            "PYTHONPATH on to it, and add your own entries to that."
        )
    if result.changed_files and any(pair.set_aside for pair in result.pairs):
        ratio, test = _test(result.pairs)
        if test and test.low < 1 - result.threshold <= (result.low or 0):
            found.append(
                f"With the pairs that were set aside, NEW ÷ BASE is {ratio:.3f}, so NEW may have "
                f"a rare pause. The run saw {counted(result.longest_launch, 'step')} of each env. "
                "Raise --budget to see more."
            )
    found += [
        f"The {each.scope} scope was inconclusive."
        for each in result.earlier_scopes
        if each.change == "inconclusive"
    ]
    return found


def _place(name: str, lines: list[int]) -> str:
    numbers = ", ".join(_first_few([str(line) for line in lines]))
    return f"{name}, {'line' if len(lines) == 1 else 'lines'} {numbers}" if lines else name


def _first_few(items: list[str]) -> list[str]:
    more = len(items) - _MOST_LISTED
    return [*items[:_MOST_LISTED], f"and {more} more"] if more > 0 else items


def launches_differ(result: AbResult) -> bool:
    """Whether the intervals of those that count have nothing in common."""
    tests = [test for pairs in _by_launch(result).values() if (test := _test(pairs)[1])]
    return bool(tests) and max(each.low for each in tests) > min(each.high for each in tests)


def _by_launch(result: AbResult) -> dict[int, list[Pair]]:
    kept = [pair for pair in result.pairs if not pair.set_aside]
    return {n: list(pairs) for n, pairs in groupby(kept, key=lambda pair: pair.launch)}


def _test(pairs: list[Pair]) -> tuple[float, RatioTest | None]:
    base = [(pair.base.samples, pair.base.seconds) for pair in pairs]
    return sequential(base, [(pair.new.samples, pair.new.seconds) for pair in pairs])


def _judge(result: AbResult) -> None:
    kept = [pair for pair in result.pairs if not pair.set_aside]
    base = [(pair.base.samples, pair.base.seconds) for pair in kept]
    new = [(pair.new.samples, pair.new.seconds) for pair in kept]
    result.base.samples_per_second, result.new.samples_per_second = overall(base), overall(new)
    result.ratio, test = sequential(base, new)
    if test:
        result.low, result.high, result.p_value = test.low, test.high, test.p_value
        result.change = judge(test, result.threshold)


def _set_aside_pauses(result: AbResult) -> None:
    """A virtual machine may stand still for a tenth of a second, and charge it to one side.

    A rare cost in the user's code looks the same but comes back, so only a few pairs may go.
    """
    pairs = result.pairs
    logs = np.log([p.new.seconds / p.new.samples * p.base.samples / p.base.seconds for p in pairs])
    distances = np.abs(logs - np.median(logs))
    allowed = min(int(result.scope_seconds / _SECONDS_PER_PAUSE), len(pairs) // 10)
    least = max(_OUTLYING * np.median(distances), np.sort(distances)[-allowed - 1])
    for pair, distance in zip(pairs, distances, strict=True):
        pair.set_aside = bool(distance > least)


def is_clear(result: AbResult) -> bool:
    """Whether the run may stop, which needs the whole interval on one side of the threshold.

    Changed code is cleared only by the whole budget, because it may have a cost that comes rarely.
    """
    if result.changed_files and result.change != "slower":
        return False
    if result.low is None or result.high is None or result.change == "inconclusive":
        return False
    beyond = result.high < 1 - result.threshold or result.low > 1 + result.threshold
    return beyond or result.change == "no change"


def episodes_ended(result: AbResult) -> int:
    """Count the episodes that ended in the pairs, on the side that has fewer."""
    base = sum(pair.base.episodes for pair in result.pairs)
    return min(base, sum(pair.new.episodes for pair in result.pairs))


def latest_launch_is_enough(result: AbResult) -> bool:
    """Whether it has an interval of its own, narrow enough to tell if it differs from another."""
    last = result.pairs[-1].launch
    _, test = _test([pair for pair in result.pairs if pair.launch == last])
    if test is None:
        return False
    beyond = test.high < 1 - result.threshold or test.low > 1 + result.threshold
    return beyond or test.high / test.low < (1 + result.threshold) ** 2


def has_changed(result: AbResult) -> bool:
    """Whether there is a difference to explain, even if it may be under the threshold."""
    significant = result.p_value is not None and result.p_value < SIGNIFICANCE
    within = (
        1 - result.threshold <= (result.low or 0) and (result.high or 0) <= 1 + result.threshold
    )
    return significant and not within and result.change != "failed"


def as_comparison(result: AbResult) -> Comparison:
    base, new = result.base, result.new
    case = CaseComparison(
        suite="ab",
        name=result.scope,
        base=base.samples_per_second,
        new=new.samples_per_second,
        error=new.error,
        **result.model_dump(include={"change", "ratio", "low", "high", "p_value"}),
    )
    if result.ratio and has_changed(result):
        slower = result.ratio < 1
        before, after = result.totals()
        case.phases = shifts(effort_phases(before), effort_phases(after), slower)
        case.functions = shifts(base.functions, new.functions, slower)
    return Comparison(
        kind="ab",
        threshold=result.threshold,
        env=str(result.config.get("env", "")),
        points=[case],
        only_in_base=[],
        only_in_new=[],
        differences=code_differences(base.user_code, new.user_code),
        warnings=result.warnings,
    )
