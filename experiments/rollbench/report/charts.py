"""Draws the throughput chart and the learning curves with matplotlib."""

import io
import itertools
import re
import textwrap
import threading
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from rollbench.analysis.recommendation import by_problem, measured, median, rate, scales_by_envs
from rollbench.core.errors import BadInput
from rollbench.core.metrics.measurements import Evaluation
from rollbench.report.text import printable
from rollbench.report.views.run import heading
from rollbench.report.views.sweep_answer import on_cores, recommended_point
from rollbench.results.common import Estimate, RunResult
from rollbench.results.figures import counted
from rollbench.results.measure import MeasureResult
from rollbench.results.sweep import Point, SweepResult

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.ticker import Locator

# Okabe and Ito's palette, which stays distinct under colour blindness.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
GREY = "#6b7280"
_STYLE: dict[Any, Any] = {
    "font.size": 10,
    "text.parse_math": False,  # A "$" in an env's name must not start a formula.
    "svg.fonttype": "none",
    "svg.hashsalt": "rollbench",  # A fixed salt makes the SVG reproducible.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#9ca3af",
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.axisbelow": True,
    "grid.color": "#e5e7eb",
    "legend.frameon": False,
    "legend.fontsize": 9,
}
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))
_INTERVAL = "interval"  # the id of the lines that show intervals
_LINEAR_SPAN = 16
"""If the actor counts span more than this factor, the chart uses log axes."""
_LOCK = threading.Lock()
"""Only one thread may draw at a time, because matplotlib's settings are global."""


def throughput_svg(result: SweepResult) -> str | None:
    """Return the throughput chart as an <svg> element, or None if no point was measured."""
    if not measured(result.points):
        return None
    with drawing(9, 4.2) as figure:
        _draw_throughput(figure, result)
        return inline(figure)


def save_throughput(result: SweepResult, file: Path) -> Path:
    """Write the throughput chart with a title, as SVG or PNG according to the file's suffix."""
    suffix = file.suffix.lower()
    if suffix not in (".svg", ".png"):
        raise BadInput(f"a chart's file name must end in .svg or .png (got {file.name!r})")
    if not measured(result.points):
        raise BadInput("this sweep has no measured point, so there is no chart")
    with drawing(9, 4.5) as figure:
        axes = _draw_throughput(figure, result)
        title = textwrap.wrap(printable(heading(result)), 80, max_lines=1, placeholder="…")
        axes.set_title("".join(title), loc="left", fontweight="bold")
        figure.subplots_adjust(top=0.91)
        file.parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(file, dpi=150, metadata=_NO_METADATA if suffix == ".svg" else None)
    return file


class Learning(NamedTuple):
    """The learning curve of one training run, which may be unfinished."""

    curve: list[Evaluation]
    reached_target: bool | None


def learning_svg(series: Mapping[str, Sequence[Learning]], result: RunResult) -> str | None:
    """Return an <svg> chart of mean return against seconds and samples, with a line per seed.

    Return None if no run was evaluated twice, since one evaluation makes no curve.
    """
    if not any(len(run.curve) > 1 for runs in series.values() for run in runs):
        return None
    with drawing(9, 3.6) as figure:
        panels = figure.subplots(1, 2, sharey=True)
        figure.subplots_adjust(left=0.1, right=0.78, bottom=0.15, top=0.96, wspace=0.08)
        for axes, measure in zip(panels, ("seconds", "samples"), strict=True):
            _draw_learning(axes, series, measure, result.config.get("target_return"))
        panels[0].set_ylabel("mean return")
        panels[1].legend(loc="upper left", bbox_to_anchor=(1.02, 1))
        return inline(figure)


@contextmanager
def drawing(width: float, height: float) -> Iterator["Figure"]:
    """Yield a figure in rollbench's style, which ignores the user's matplotlibrc and pyplot."""
    import matplotlib
    from matplotlib.figure import Figure

    defaults = {k: v for k, v in matplotlib.rcParamsDefault.items() if k != "backend"}
    with _LOCK, matplotlib.rc_context(defaults | _STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield Figure(figsize=(width, height))


def inline(figure: "Figure") -> str:
    """Return a figure as an <svg> element that can be embedded in a page."""
    text = io.StringIO()
    figure.savefig(text, format="svg", metadata=_NO_METADATA)
    svg = text.getvalue()
    # Nothing refers to the groups' ids, and two charts on a page would repeat them.
    return re.sub(r'<g id="[^"]*"', "<g", svg[svg.index("<svg") :])


def log_ticks(low: float, high: float) -> "Locator":
    """Return a locator that puts a readable number of ticks on a log axis of this range."""
    from matplotlib.ticker import LogLocator

    span = high / low
    return LogLocator(subs=(1,) if span > 300 else (1, 2, 5) if span > 20 else (1, 1.5, 2, 3, 5, 7))


def _draw_throughput(figure: "Figure", result: SweepResult) -> "Axes":
    axes = figure.subplots()
    # The margins are fixed, because an automatic layout would draw everything twice.
    figure.subplots_adjust(left=0.11, right=0.76, bottom=0.17, top=0.96)
    if scales_by_envs(result.points) and not result.forecast:
        _draw_against_envs(axes, result)
        return axes
    beside = result.beside if isinstance(result, MeasureResult) else None
    others = measured(beside.points) if beside else []
    counts = sorted({each.actors for each in (*result.points, *result.forecast, *others)})
    theirs = dict.fromkeys(point.key[1:] for point in others)
    for key, colour in zip(theirs, itertools.cycle(COLOURS[::-1])):
        points = [point for point in others if point.key[1:] == key]
        x = [point.actors for point in points]
        label = legend_text("rollbench's samples,", f"{counted(key[0], 'env')} per actor", key[1])
        axes.plot(x, list(map(median, points)), "s--", color=colour, lw=1.3, ms=4, label=label)
        _draw_intervals(axes, x, list(map(rate, points)), colour)
    every = dict.fromkeys(point.key[1:] for point in result.points if measured([point]))
    for series, colour in zip(every, itertools.cycle(COLOURS)):
        _draw_series(axes, result, series, colour, counts[-1])

    baseline = max(measured(result.baselines), key=median, default=None)
    if baseline and len(by_problem(result.points)) == 1:
        axes.axhline(median(baseline), color=GREY, linestyle="-.", lw=1.2, label="one process")
        if (low := rate(baseline).low) and (high := rate(baseline).high):
            axes.axhspan(low, high, color=GREY, alpha=0.12, lw=0, label="one process's interval")
    if crowded := [point for point in measured(result.points) if point.oversubscribed]:
        x, y = [point.actors for point in crowded], [median(point) for point in crowded]
        axes.plot(x, y, "s", ms=10, mfc="none", mec="#b91c1c", label="oversubscribed")
    if chosen := recommended_point(result):
        x, y = [chosen.actors], [median(chosen)]
        axes.plot(x, y, "o", ms=17, mfc="none", mec="#111827", label="recommended")

    _scale_throughput(axes, result, counts, others)
    _cut_intervals(axes)
    # The legend has one "ideal scaling" entry and one "forecast" entry for all the series.
    handles, labels = axes.get_legend_handles_labels()
    entries = dict(zip(reversed(labels), reversed(handles), strict=True))
    names = sorted(dict.fromkeys(labels), key=lambda name: "per actor" not in name)
    axes.legend(
        [entries[name] for name in names],
        names,
        loc="upper left",
        bbox_to_anchor=(1.02, 1),
        labelspacing=1.0,
    )
    return axes


def _draw_against_envs(axes: "Axes", result: SweepResult) -> None:
    """Draw throughput against envs per actor, for a sweep that has one actor count."""
    from matplotlib.ticker import NullLocator

    kinds = (counted(result.points[0].actors, "actor"), result.points, "o-")
    lines = [
        (legend_text(kind, variant), [p for p in measured(points) if p.variant == variant], style)
        for kind, points, style in (kinds, ("one process", result.baselines, "s-."))
        for variant in dict.fromkeys(point.variant for point in measured(points))
    ]
    for (label, points, style), colour in zip(lines, itertools.cycle(COLOURS)):
        x = [point.envs_per_actor for point in points]
        axes.plot(x, list(map(median, points)), style, color=colour, lw=1.6, ms=5, label=label)
        _draw_intervals(axes, x, list(map(rate, points)), colour)
    if chosen := recommended_point(result):
        x, y = [chosen.envs_per_actor], [median(chosen)]
        axes.plot(x, y, "o", ms=17, mfc="none", mec="#111827", label="recommended")
    counts = sorted({point.envs_per_actor for point in result.points})
    failed = {point.envs_per_actor for point in result.points if point.status == "failed"}
    axes.set_xscale("log")
    axes.set_xlim(counts[0] / 1.2, counts[-1] * 1.2)
    axes.set_xticks(counts, [f"{n:,}" + "\nfailed" * (n in failed) for n in counts])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set_ylim(0, 1.3 * max(map(median, measured([*result.points, *result.baselines]))))
    _cut_intervals(axes)
    axes.yaxis.set_major_formatter(lambda value, _: f"{value:,.10g}")
    axes.set_xlabel("envs per actor (log scale)")
    axes.set_ylabel("samples per second")
    axes.legend(loc="upper left", bbox_to_anchor=(1.02, 1), labelspacing=1.0)


def _draw_series(
    axes: "Axes", result: SweepResult, series: tuple[int, str], colour: str, last: int
) -> None:
    envs, variant = series
    points = [point for point in measured(result.points) if point.key[1:] == series]
    x, y = [point.actors for point in points], [median(point) for point in points]
    label = legend_text(f"{counted(envs, 'env')} per actor" if envs else "your command", variant)
    axes.plot(x, y, "o-", color=colour, lw=2, ms=5, label=label)
    _draw_intervals(axes, x, [rate(point) for point in points], colour)
    if last > x[0]:
        ideal = [y[0], y[0] * last / x[0]]
        axes.plot([x[0], last], ideal, ":", color=colour, alpha=0.7, label="ideal scaling")

    ours = sorted((f for f in result.forecast if f.key[1:] == series), key=lambda f: f.actors)
    for cores in dict.fromkeys(each.cores for each in ours):
        forecasts = [each for each in ours if each.cores == cores]
        ahead = [each.actors for each in forecasts]
        rates = [each.samples_per_second for each in forecasts]
        medians = [each.median for each in rates]
        if ahead[0] > x[-1]:
            axes.plot([x[-1], ahead[0]], [y[-1], medians[0]], "--", color=colour, lw=1.2)
        axes.plot(ahead, medians, "D--", color=colour, mfc="white", lw=1.2, ms=5, label="forecast")
        _draw_intervals(axes, ahead, rates, colour)
        if where := on_cores(result, forecasts[-1]).removeprefix(" on "):
            end = ahead[-1], medians[-1]
            axes.annotate(where, end, (-8, 6), textcoords="offset points", ha="right", fontsize=9)


def legend_text(*parts: str) -> str:
    """Wrap and shorten each part so that it fits the legend."""
    lines = (textwrap.wrap(printable(part), 26, max_lines=3, placeholder="…") for part in parts)
    return "\n".join(itertools.chain(*lines))


def _draw_intervals(axes: "Axes", x: list[int], rates: Sequence[Estimate], colour: str) -> None:
    # The median may lie outside the geometric mean's interval, which `errorbar` would refuse.
    for actors, each in zip(x, rates, strict=True):
        if each.low is not None and each.high is not None:
            axes.plot(
                [actors] * 2,
                [each.low, each.high],
                "_-",
                color=colour,
                lw=1,
                ms=7,
                zorder=1,
                gid=_INTERVAL,
            )


def _cut_intervals(axes: "Axes") -> None:
    """End each interval that would leave the chart at the chart's edge, with an arrowhead."""
    bottom, top = axes.get_ylim()
    for line in [line for line in axes.lines if line.get_gid() == _INTERVAL]:
        (x, low), (_, high) = np.asarray(line.get_xydata())
        line.set_ydata([max(low, bottom), min(high, top)])
        line.set_markevery([bool(low >= bottom), bool(high <= top)])
        for edge, arrow in [(bottom, "v")] * bool(low < bottom) + [(top, "^")] * bool(high > top):
            axes.plot(x, edge, arrow, color=line.get_color(), ms=5, clip_on=False)


def _scale_throughput(
    axes: "Axes", result: SweepResult, counts: list[int], others: list[Point]
) -> None:
    from matplotlib.ticker import NullLocator

    rates = [rate(point) for point in measured([*result.points, *result.baselines, *others])]
    rates += [each.samples_per_second for each in result.forecast]
    # The medians set the scale: an ideal line or a two-repeat interval could flatten the curve.
    top = max(min(each.high or each.median, 1.5 * each.median) for each in rates)
    logarithmic = counts[-1] > _LINEAR_SPAN * counts[0]
    if logarithmic:
        bottom = min(each.median for each in rates if each.median > 0) / 1.6
        axes.set_xscale("log")
        axes.set_yscale("log")
        axes.set_ylim(bottom, top * 1.4)
        axes.yaxis.set_major_locator(log_ticks(bottom, top))
        axes.xaxis.set_minor_locator(NullLocator())
        axes.yaxis.set_minor_locator(NullLocator())
    else:
        axes.set_ylim(0, top * 1.15)
        margin = max(0.04 * (counts[-1] - counts[0]), 0.2)
        axes.set_xlim(counts[0] - margin, counts[-1] + margin)

    failed = {point.actors for point in result.points if point.status == "failed"}
    working = {point.actors for point in measured(result.points)}
    marks = {n: "\nsome failed" if n in working else "\nfailed" for n in failed}
    axes.set_xticks(counts, [f"{n:,}{marks.get(n, '')}" for n in counts])
    axes.yaxis.set_major_formatter(lambda value, _: f"{value:,.10g}")
    axes.set_xlabel("actors" + " (log scale)" * logarithmic)
    unit = "env steps collected" if isinstance(result, MeasureResult) else "samples"
    axes.set_ylabel(f"{unit} per second" + " (log scale)" * logarithmic)


def _draw_learning(
    axes: "Axes", series: Mapping[str, Sequence[Learning]], measure: str, target: object
) -> None:
    from matplotlib.ticker import EngFormatter, MaxNLocator

    for (name, runs), colour in zip(series.items(), itertools.cycle(COLOURS)):
        for index, (curve, reached_target) in enumerate(runs):
            axes.plot(
                [getattr(evaluation, measure) for evaluation in curve],
                [evaluation.mean_return for evaluation in curve],
                color=colour,
                lw=1.3,
                marker="x" if reached_target is False else "o",
                ms=5,
                markevery=[-1],
                label=None if index else legend_text(name),
            )
    if isinstance(target, int | float):
        axes.axhline(target, color=GREY, linestyle="--", lw=1, label="target")
    axes.set_xlim(left=0)
    axes.set_xlabel(measure)
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    if measure == "samples":
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
