"""The verdict of `ab`, from its pairs."""

from rollbench.analysis.comparison import SIGNIFICANCE, CaseComparison, Comparison, judge
from rollbench.analysis.differences import code_differences
from rollbench.analysis.shifts import effort_phases, shifts
from rollbench.analysis.statistics import estimate, sequential
from rollbench.results.ab import AbResult


def conclude(result: AbResult) -> None:
    """Fills in the rates and the verdict."""
    sides = [pair.base for pair in result.pairs], [pair.new for pair in result.pairs]
    for version, efforts in zip((result.base, result.new), sides, strict=True):
        rates = estimate([each.samples / each.seconds for each in efforts])
        version.samples_per_second = rates.model_copy(update={"values": []})
    base, new = ([(each.samples, each.seconds) for each in efforts] for efforts in sides)
    result.ratio, test = sequential(base, new)
    if test:
        result.low, result.high, result.p_value = test.low, test.high, test.p_value
        result.change = judge(test, result.threshold)


def is_clear(result: AbResult) -> bool:
    """Whether the whole interval lies on one side of the threshold."""
    if result.low is None or result.high is None or result.change == "inconclusive":
        return False
    beyond = result.high < 1 - result.threshold or result.low > 1 + result.threshold
    return beyond or result.change == "no change"


def has_changed(result: AbResult) -> bool:
    """Whether there is a difference to explain, even if it may be under the threshold."""
    significant = result.p_value is not None and result.p_value < SIGNIFICANCE
    return significant and result.change not in ("no change", "failed")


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
