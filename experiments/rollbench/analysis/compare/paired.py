"""Computes the verdict of `ab` from its paired timings of two code versions, BASE and NEW.

A launch is one start of both sides' processes. A run usually has two or three launches.
"""

import math
from itertools import groupby
from statistics import median

import numpy as np

from rollbench.analysis.compare.comparison import SIGNIFICANCE, CaseComparison, Comparison, judge
from rollbench.analysis.compare.cost_changes import cost_changes, effort_phases
from rollbench.analysis.compare.differences import code_differences
from rollbench.analysis.statistics import RatioTest, overall, sequential
from rollbench.results.ab import AbResult, Pair
from rollbench.results.figures import counted

_SECONDS_PER_PAUSE = 10  # At most one outlying pair is excluded for each 10 s measured.
_MOST_LISTED = 8
# A pair is an outlier beyond this many median absolute deviations, which is 5σ for normal noise.
_OUTLYING = 7.5


def conclude(result: AbResult) -> None:
    """Fill in both sides' rates, their ratio and the verdict of an `ab` result from its pairs.

    By chance, one process can run the same code slower than another for its whole life, and more
    pairs from those processes cannot reveal that. So two launches must agree. If there are three,
    the launch whose ratio is farthest from the median is excluded.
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
    """Return the reasons why equal rates would not prove that a code change costs nothing."""
    found = []
    if result.unexercised:
        places = [_file_and_lines(name, lines) for name, lines in result.unexercised.items()]
        found.append(
            f"These changes were not seen to run in {counted(result.longest_launch, 'step')} of "
            f"each env, so their cost is unknown: {'; '.join(_first_few(places))}."
        )
    if result.unwatched:
        found.append(
            f"A child process ({', '.join(result.unwatched)}) was started with its own PYTHONPATH "
            "or with -I, -E or -S, so it may have imported the same version of your code in BASE "
            "and NEW. Start it without those flags, and append to the PYTHONPATH that it inherits."
        )
    if result.changed_files and any(pair.set_aside for pair in result.pairs):
        ratio, test = _test(result.pairs)
        if test and test.low < 1 - result.threshold <= (result.low or 0):
            found.append(
                f"If the outlying timings that were excluded are counted, NEW runs at {ratio:.3f} "
                "times the speed of BASE, so NEW may have a rare pause. The run saw "
                f"{counted(result.longest_launch, 'step')} of each env. Raise --budget to see more."
            )
    found += [
        f"The comparison of BASE and NEW with --scope {each.scope} was inconclusive."
        for each in result.earlier_scopes
        if each.change == "inconclusive"
    ]
    return found


def _file_and_lines(name: str, lines: list[int]) -> str:
    numbers = ", ".join(_first_few([str(line) for line in lines]))
    return f"{name}, {'line' if len(lines) == 1 else 'lines'} {numbers}" if lines else name


def _first_few(items: list[str]) -> list[str]:
    more = len(items) - _MOST_LISTED
    return [*items[:_MOST_LISTED], f"and {more} more"] if more > 0 else items


def launches_differ(result: AbResult) -> bool:
    """Return whether two launches disagree: their confidence intervals do not overlap.

    Pairs that were excluded as outliers are ignored.
    """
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
    """Exclude the few pairs whose ratio is an extreme outlier, as pauses of the machine.

    A virtual machine may freeze for a tenth of a second while one side is being timed. A rare cost
    in the user's code looks the same but recurs, so the number of exclusions is capped: one for
    each 10 seconds measured, and at most a tenth of the pairs.
    """
    pairs = result.pairs
    logs = np.log([p.new.seconds / p.new.samples * p.base.samples / p.base.seconds for p in pairs])
    distances = np.abs(logs - np.median(logs))
    allowed = min(int(result.scope_seconds / _SECONDS_PER_PAUSE), len(pairs) // 10)
    least = max(_OUTLYING * np.median(distances), np.sort(distances)[-allowed - 1])
    for pair, distance in zip(pairs, distances, strict=True):
        pair.set_aside = bool(distance > least)


def is_clear(result: AbResult) -> bool:
    """Return whether the verdict of `ab` is certain enough to stop before the budget is spent.

    The confidence interval must lie entirely inside or entirely outside 1 ± threshold. If any code
    changed, only a verdict of "slower" stops early, because a rare cost may appear later.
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
    """Return whether the latest launch has enough pairs to be checked against other launches.

    Its own confidence interval must lie outside 1 ± threshold, or be narrower than that range.
    """
    last = result.pairs[-1].launch
    _, test = _test([pair for pair in result.pairs if pair.launch == last])
    if test is None:
        return False
    beyond = test.high < 1 - result.threshold or test.low > 1 + result.threshold
    return beyond or test.high / test.low < (1 + result.threshold) ** 2


def has_changed(result: AbResult) -> bool:
    """Return whether the rates differ significantly, by an amount that may exceed the threshold."""
    significant = result.p_value is not None and result.p_value < SIGNIFICANCE
    within = (
        1 - result.threshold <= (result.low or 0) and (result.high or 0) <= 1 + result.threshold
    )
    return significant and not within and result.change != "failed"


def as_comparison(result: AbResult) -> Comparison:
    """Convert an `ab` result to a `Comparison`, so that it is reported like that of `compare`."""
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
        case.phases = cost_changes(effort_phases(before), effort_phases(after), slower)
        case.functions = cost_changes(base.functions, new.functions, slower)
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
