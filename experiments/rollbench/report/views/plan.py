"""The view of a plan: its options as tables, and a chart of cost against time."""

from typing import Any

import numpy as np

from rollbench.report import charts
from rollbench.report.view import (
    Page,
    Paragraph,
    StyledLine,
    TextTable,
    View,
    answer_lines,
    warning_lines,
)
from rollbench.report.views.plan_answer import LIMITS, fleet_name
from rollbench.results.figures import figure, interval, money
from rollbench.results.plan import Plan, PlanOption

_CHOSEN = charts.COLOURS[2]
_BACKING = {"facecolor": "white", "edgecolor": "none", "pad": 1}
_BESIDE: dict[str, Any] = {"textcoords": "offset points"}


def _tables(plan: Plan) -> list[TextTable]:
    """Return the tables of the options, with rows from the slowest option to the fastest."""
    options = sorted(plan.options, key=lambda each: -each.hours)
    chosen, priced = options.index(plan.options[0]), plan.options[0].cost is not None
    first = "machines" if priced else "cores"

    def amounts(option: PlanOption) -> list[str]:
        costs = (money(c or 0, plan.currency) for c in (option.cost_low, option.cost_high))
        return [money(option.cost or 0, plan.currency), " to ".join(costs)] * priced

    times = TextTable(
        "Options",
        [first, "hours", "interval", *["cost", "interval"] * priced],
        [
            [
                fleet_name(each),
                *(figure(each.hours), f"{figure(each.hours_low)} to {figure(each.hours_high)}"),
                *amounts(each),
            ]
            for each in options
        ],
        highlighted_row=chosen,
    )
    if plan.deadline or plan.max_cost is not None:
        times.add_column("meets the goal", ["yes" if e.meets_goal else "no" for e in options])
    rates = TextTable(
        "How they run",
        [first, "actors", "samples/s", "interval", "limit"],
        [
            [
                fleet_name(each),
                f"{each.actors:,}",
                *(figure(each.samples_per_second.median), interval(each.samples_per_second)),
                LIMITS[each.limit].removeprefix("the "),
            ]
            for each in options
        ],
        text_columns=frozenset({0, 4}),
        highlighted_row=chosen,
    )
    if any(each.inference == "central" for each in options):
        rates.add_column("inference", [each.inference for each in options])
    return [times, rates]


def _paragraphs(plan: Plan) -> list[Paragraph]:
    assumptions = [StyledLine(" ".join(plan.assumptions), "faint")]
    return [assumptions, warning_lines(plan.warnings), answer_lines(plan.answer)]


def _page(plan: Plan) -> Page:
    return Page("plan.html.jinja", {"plan": plan, "tables": _tables(plan), "svg": _chart(plan)})


def _chart(plan: Plan) -> str:
    """Draw each option's cost against its hours, or its cores if the plan has no prices."""
    priced = plan.options[0].cost is not None
    heights = [each.cores if each.cost is None else each.cost for each in plan.options]
    with charts.drawing(9, 4.4) as drawing:
        axes = drawing.subplots()
        drawing.subplots_adjust(left=0.1, right=0.8, bottom=0.14, top=0.94)
        for index, each in enumerate(plan.options):
            y, hours = heights[index], np.geomspace(each.hours_low, each.hours_high)
            curve = y * hours / each.hours if priced else np.full_like(hours, y)
            colour = charts.COLOURS[0] if each.meets_goal else charts.GREY
            axes.plot(hours, curve, color=colour, lw=1, alpha=0.5, label="interval" * (not index))
            axes.plot(each.hours, y, "o", color=colour)
            name, place = charts.legend_text(fleet_name(each)), (each.hours, y)
            if index:
                axes.annotate(name, place, (8, -10), color=charts.GREY, fontsize=8, **_BESIDE)
            else:
                axes.plot(*place, "*", ms=22, color=_CHOSEN, zorder=3, label="recommended")
                name = f"Choose {name}"
                axes.annotate(
                    name, place, (8, 12), color=_CHOSEN, weight="bold", bbox=_BACKING, **_BESIDE
                )
        if plan.deadline:
            axes.axvline(plan.deadline, color=charts.COLOURS[1], ls="--", lw=1, label="deadline")
        if plan.max_cost is not None:
            axes.axhline(plan.max_cost, color=charts.COLOURS[1], ls=":", lw=1, label="cost limit")
        axes.set_xscale("log")
        axes.set_ylim(0, 1.4 * max(*heights, plan.max_cost or 0) or 1)
        axes.xaxis.set_major_locator(charts.log_ticks(*axes.get_xlim()))
        axes.xaxis.set_major_formatter(lambda value, _: f"{value:,.10g}")
        axes.xaxis.set_minor_formatter("")
        axes.set_xlabel("hours (log scale)")
        axes.set_ylabel(f"cost {plan.currency}" if priced else "cores")
        axes.legend(loc="upper left", bbox_to_anchor=(1.04, 1), labelspacing=1.4)
        return charts.inline(drawing)


VIEW = View[Plan](title=lambda plan: plan.title, tables=_tables, paragraphs=_paragraphs, html=_page)
